"""One replica: its request rate on PostgreSQL against SQLite, through a device, and with 1,000 devices."""

import asyncio
import json
import statistics
import time
from functools import partial

import psutil
import uvloop

from benchmarks import load, nginx
from benchmarks.ratio import Ratio
from benchmarks.subjects.proxy import TOKEN
from benchmarks.timing import interleaved
from broker.team.connection import Membership
from broker.team.joining import enrol
from tests.support.fb import Fb
from tests.support.postgres import Postgres
from tests.support.servers import authority_pem
from tests.support.team import device_of, replicas

DEVICES, SENDERS, SECONDS = 1000, 32, 3
ASKER = {"who": {"program": "load"}, "cwd": "/", "scope": "/", "interactive": False, "narrowing": []}


def measure(folder):
    with (
        nginx.upstream(folder / "upstream", TOKEN) as port,
        Postgres() as postgres,  # with its defaults: each commit waits for the disk
        replicas(folder, postgres.new_database()) as (served, other),
        Fb(folder / "sqlite") as alone,
    ):
        alone.init().configure("upstream-ca", authority_pem())
        host = f"127.0.0.1:{port}"
        for fb in (alone, served.fb):
            fb.set_secret("T", TOKEN, hosts=[host])
        with device_of(served.fb, served.url, "laptop", "T") as device:
            places = {"SQLite": alone, "PostgreSQL": served.fb, "device": device}
            rates = interleaved({name: rate_of(fb, port) for name, fb in places.items()}, rounds=3)
        yield Ratio("on PostgreSQL", "req/s", rates["PostgreSQL"], "SQLite", rates["SQLite"], at_least=0.5)
        yield Ratio("from a device", "req/s", rates["device"], "on the replica", rates["PostgreSQL"])
        yield from uvloop.run(crowd(served, other.fb, host))


def rate_of(fb, port):
    return partial(load.requests_per_second, load.route_through(fb, port), SENDERS)


class Device:
    """As a device's broker does it: one connection waits for news, and one carries requests."""

    async def join(self, url, code, host):
        self.member, _ = await enrol(Membership(url), code)
        self.line, listening = await self.member.connect(), await self.member.connect()
        borrowing = {"asker": ASKER, "secrets": [{"name": "T", "variable": "T"}], "wait": 0}
        [lent] = json.loads(await self.member.call(self.line, "loans", json.dumps(borrowing).encode()))[
            "loans"
        ]
        self.request = (
            f"GET https://{host}/ HTTP/1.1\r\nHost: {host}\r\nFb-Passes: {lent['loan_pass']}\r\n"
            f"Authorization: Bearer {lent['placeholders']['token']}\r\n"
            f"Proxy-Authorization: {self.member.login.decode()}\r\n\r\n"
        ).encode()
        self.news = asyncio.create_task(self.follow(listening))
        await self.fetch()
        return self

    async def follow(self, line):
        stamps = {}
        while True:
            stamps = json.loads(
                await self.member.call(line, "state", json.dumps({"stamps": stamps}).encode())
            )["stamps"]

    async def fetch(self):
        self.line.channel.write(self.request)
        response = await self.line.next_message()
        while not response.complete:
            await self.line.fill()
        assert response.status == 200, response.take()


async def crowd(served, other_replica, host):
    broker, admin = psutil.Process(served.process.pid), served.fb.admin_client()

    async def joined(number):
        invitation = {"name": f"device{number}", "user": "load", "secrets": ["T"]}
        reply = await asyncio.to_thread(admin.post, "/devices/add", json=invitation)
        return await Device().join(served.url, reply.json()["code"], host)

    devices = [await joined(number) for number in range(SENDERS)]
    few, memory = await rate(devices, broker), broker.memory_info().rss
    devices += [await joined(number) for number in range(SENDERS, DEVICES)]
    many, grown = await rate(devices, broker), broker.memory_info().rss - memory
    assert not any(device.news.done() for device in devices)
    assert served.fb.json("broker", "status")["leases"] >= DEVICES
    used = cpu_seconds(broker)
    await asyncio.sleep(30)
    idle = (cpu_seconds(broker) - used) / 30
    delays = [await revocation_delay(other_replica, devices, number) for number in range(10)]
    for device in devices:
        device.news.cancel()
    each = grown / (DEVICES - SENDERS) / 1024
    note = f"{many[1]:.0f} µs of CPU a request; {each:.0f} KiB a device; idle, {idle:.1%} of a core"
    return [
        Ratio(f"{DEVICES:,} devices", "req/s", many[0], f"{SENDERS} devices", few[0], note=note),
        Ratio(
            "a revocation",
            "ms",
            max(delays),
            "the promise",
            1000,
            at_most=1,
            note=f"the worst of 10; median {statistics.median(delays):.0f}",
        ),
    ]


async def rate(devices, broker):
    """Requests a second with every device taking turns, and the replica's µs for each."""
    end, used = time.monotonic() + SECONDS, cpu_seconds(broker)

    async def send(share):
        sent = 0
        while time.monotonic() < end:
            await share[sent % len(share)].fetch()
            sent += 1
        return sent

    sent = sum(await asyncio.gather(*(send(devices[start::SENDERS]) for start in range(SENDERS))))
    return sent / SECONDS, (cpu_seconds(broker) - used) / sent * 1e6


async def revocation_delay(other_replica, devices, number):
    """From the answer to `fb device rm` on one replica, until the other has hung up on that device."""
    await asyncio.to_thread(other_replica.api, "/devices/remove", {"name": f"device{number}"})
    start = time.monotonic()
    await asyncio.gather(devices[number].news, return_exceptions=True)
    return (time.monotonic() - start) * 1000


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])
