"""Health, readiness and Prometheus metrics. Anyone at this port may read them, so they name nothing."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from broker.channel import Accepted
from broker.core import Broker
from broker.errors import BrokerError
from broker.proxy.replies import CLOSE, reply
from broker.proxy.stream import Client

_REQUEST_SECONDS = 5


class Status(Collector):
    def __init__(self, broker: Broker, count_connections: Callable[[], int]) -> None:
        self._broker = broker
        self._count_connections = count_connections
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    async def serve(self, channel: Accepted) -> None:
        with suppress(OSError, TimeoutError, BrokerError):
            request = await asyncio.wait_for(Client(channel).next_message(), _REQUEST_SECONDS)
            channel.write(reply(*self._answer(request.target.partition(b"?")[0]), CLOSE))

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("fb_ready", "Whether this replica takes requests.", not self._why_not_ready())
        yield GaugeMetricFamily("fb_device_connections", "Open connections.", self._count_connections())
        if self._broker.is_locked:
            return
        services = self._broker.services()
        yield GaugeMetricFamily("fb_leases", "Leases in this replica's memory.", len(services.leases))
        yield GaugeMetricFamily(
            "fb_approvals_pending", "Asks that wait.", len(services.gate.approvals.pending())
        )
        records = CounterMetricFamily("fb_audit_records", "Records written.", labels=("event", "decision"))
        for (event, decision), count in services.audit.counts.items():
            records.add_metric((event, decision or ""), count)
        yield records

    def _answer(self, path: bytes) -> tuple[int, str, bytes]:
        if path == b"/metrics":
            return 200, CONTENT_TYPE_LATEST, generate_latest(self._registry)
        if path not in (b"/healthz", b"/readyz"):
            return 404, "text/plain", b"try /healthz, /readyz or /metrics\n"
        problem = self._why_not_ready() if path == b"/readyz" else ""
        return 503 if problem else 200, "text/plain", f"{problem or 'ok'}\n".encode()

    def _why_not_ready(self) -> str:
        if self._broker.stop_requested.is_set():
            return "draining"
        if self._broker.is_locked:
            return "locked"
        return "" if self._broker.replica().is_fresh else "the database does not answer"
