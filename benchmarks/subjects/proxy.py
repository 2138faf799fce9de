"""TLS on both legs, one header swapped, all checks on; 1 KiB responses, then 1 GiB each way."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks import bare_relay, bulk, load, mitmproxy, nginx, sandbox_runtime
from benchmarks.bulk import GIB
from benchmarks.load import Route
from benchmarks.ratio import Ratio
from benchmarks.timing import interleaved
from tests.support.daemons import serving
from tests.support.fb import Fb
from tests.support.install import CONDA_PYTHON, build_wheel, install
from tests.support.servers import authority_pem, free_port

TOKEN = "ghp_Zq3vN8xK1mT7bR5cW9yH2dL6fJ4sG0aPeUoI"
ROUNDS, FILE_ROUNDS = 5, 3


def measure(folder):
    # On mitmproxy's own interpreter: builds of Python differ by a quarter in speed.
    program = install(build_wheel(folder / "dist"), folder, CONDA_PYTHON)
    python, upstream = program.resolve().with_name("python"), folder / "upstream"
    with (
        Fb(folder) as fb,
        nginx.upstream(upstream, TOKEN) as port,
        running_script(python, bulk, TOKEN, upstream) as bulk_port,
        running_script(python, bare_relay, port, upstream) as relay_port,
    ):
        broker = start_broker(program, fb, port, bulk_port)
        with routes_to(port, fb) as routes:
            with_relay = routes | {"bare relay": Route(f"https://127.0.0.1:{relay_port}/", TOKEN, "")}
            yield from request_rates(
                with_relay, broker, 32, {"mitmproxy": 20, "sandbox-runtime": 3, "nginx": 0.3}
            )
            yield from request_rates(with_relay, broker, 1, {})
            with Fb(folder / "second") as second:
                start_broker(program, second, port)
                yield two_brokers([routes["fb"], load.route_through(second, port)], routes["mitmproxy"])
            yield from file_transfers(routes, upstream / "files")
        with routes_to(bulk_port, fb) as routes:
            yield from transfers(routes)


def start_broker(program, fb, *ports):
    fb.init().configure("upstream-ca", authority_pem())
    fb.set_secret("T", TOKEN, hosts=[f"127.0.0.1:{port}" for port in ports])
    fb.stop()
    subprocess.run([program, "broker", "start"], env=fb.env, check=True, capture_output=True)
    return psutil.Process(fb.json("broker", "status")["pid"])


@contextmanager
def routes_to(port, fb):
    ca_file = fb.folder / "upstream/ca.pem"
    with (
        nginx.reverse_proxy(fb.folder / f"reverse-{port}", port, TOKEN) as reverse_port,
        mitmproxy.swapping_proxy(fb.folder / f"mitmproxy-{port}", ca_file, TOKEN) as (mitm_url, mitm_ca_file),
        sandbox_runtime.route_to(port, ca_file, TOKEN) as through_srt,
    ):
        url = f"https://127.0.0.1:{port}/"
        yield {
            "fb": load.route_through(fb, port),
            "mitmproxy": Route(url, mitmproxy.PLACEHOLDER, mitm_ca_file, mitm_url),
            "sandbox-runtime": through_srt,
            "nginx": Route(f"https://127.0.0.1:{reverse_port}/", "placeholder", ca_file),
            "no proxy": Route(url, TOKEN, ca_file),  # The ceiling that the client and the upstream set.
        }


@contextmanager
def running_script(python, module, argument, folder):
    port = free_port()
    with serving([python, "-I", module.__file__, str(port), str(argument)], port, cwd=folder):
        yield port


def request_rates(routes, broker, connections, targets):
    trials = {name: partial(load.requests_per_second, route, connections) for name, route in routes.items()}
    busy = []

    def watched_trial(trial=trials["fb"]):
        start, used = time.monotonic(), sum(broker.cpu_times()[:2])
        rate = trial()
        busy.append((sum(broker.cpu_times()[:2]) - used) / (time.monotonic() - start))
        return rate

    rates = interleaved(trials | {"fb": watched_trial}, ROUNDS)
    share = sum(busy) / len(busy)
    note = f"the broker used {share:.0%} of a core, {share / rates['fb'] * 1e6:.0f} µs a request"
    yield from beside_peers(f"{connections} at a time", "req/s", rates, targets, note)


def two_brokers(ours, theirs):
    """The most that a broker in several processes could reach: these two share nothing."""

    def together():
        with ThreadPoolExecutor() as pool:
            return sum(pool.map(partial(load.requests_per_second, connections=16), ours))

    rates = interleaved({"fb": together, "mitmproxy": partial(load.requests_per_second, theirs, 32)}, ROUNDS)
    return Ratio("two brokers", "req/s", rates["fb"], "mitmproxy", rates["mitmproxy"])


def transfers(routes):
    def rate(route, method):
        megabytes, ending = bulk.megabytes_per_second(route, method)
        if method == "GET" and route is routes["fb"]:
            assert ending.endswith(route.token), "the download was not scrubbed"
        return megabytes

    for what, method in (("1 GiB download", "GET"), ("1 GiB upload", "PUT")):
        rates = interleaved({name: partial(rate, route, method) for name, route in routes.items()}, ROUNDS)
        yield from beside_peers(what, "MB/s", rates, {"mitmproxy": 2, "nginx": 0.5})


def file_transfers(routes, files):
    """With curl, and nginx on a disk. Together they take more CPU than a fast proxy between them."""
    with (files / "big").open("wb") as file:
        file.writelines(bulk.text_ending_in(TOKEN))
    os.sync()  # Else the first transfers share the machine with its write-back.

    def upload(route):
        rate = load.megabytes_per_second(route, "files/put", GIB, "--upload-file", files / "big")
        assert (files / "put").stat().st_size == GIB
        (files / "put").unlink()
        return rate

    download = partial(load.megabytes_per_second, path="files/big", size=GIB)
    for what, transfer in (("curl download", download), ("curl upload", upload)):
        rates = interleaved({name: partial(transfer, route) for name, route in routes.items()}, FILE_ROUNDS)
        yield from beside_peers(what, "MB/s", rates, {})


def beside_peers(what, unit, rates, targets, note=""):
    for peer in list(rates)[1:]:
        remark = note if peer == "no proxy" else ""
        yield Ratio(what, unit, rates["fb"], peer, rates[peer], at_least=targets.get(peer), note=remark)
