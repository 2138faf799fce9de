"""TLS on both legs, one header swapped, all checks on; 1 KiB responses, then 1 GiB each way."""

import base64
import os
import random
import subprocess
import time
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks import bare_relay, load, mitmproxy, nginx, sandbox_runtime
from benchmarks.load import Route
from benchmarks.ratio import Ratio
from benchmarks.timing import interleaved
from tests.support.daemons import serving
from tests.support.fb import Fb
from tests.support.install import CONDA_PYTHON, build_wheel, install
from tests.support.servers import authority_pem, free_port

TOKEN = "ghp_Zq3vN8xK1mT7bR5cW9yH2dL6fJ4sG0aPeUoI"
GIB = 1 << 30
ROUNDS = 5


def measure(folder):
    # On mitmproxy's own interpreter: builds of Python differ by a quarter in speed.
    program = install(build_wheel(folder / "dist"), folder, CONDA_PYTHON)
    with Fb(folder) as fb, routes_to_upstream(fb, program) as routes:
        broker = psutil.Process(fb.json("broker", "status")["pid"])
        yield from request_rates(
            routes, broker, connections=32, targets={"mitmproxy": 20, "sandbox-runtime": 3, "nginx": 0.3}
        )
        yield from request_rates(routes, broker, connections=1, targets={})
        del routes["bare relay"]  # It has no back-pressure.
        yield from transfers(routes, folder / "upstream/files")


@contextmanager
def routes_to_upstream(fb, program):
    ca_file = fb.folder / "upstream/ca.pem"
    with (
        nginx.upstream(fb.folder / "upstream", TOKEN) as port,
        nginx.reverse_proxy(fb.folder / "reverse", port, TOKEN) as reverse_port,
        mitmproxy.swapping_proxy(fb.folder / "mitmproxy", ca_file, TOKEN) as (mitm_url, mitm_ca_file),
        sandbox_runtime.route_to(port, ca_file, TOKEN) as through_srt,
        relaying(program.resolve().with_name("python"), fb.folder / "upstream", port) as relay_port,
    ):
        fb.init().configure("upstream-ca", authority_pem())
        fb.set_secret("T", TOKEN, hosts=[f"127.0.0.1:{port}"])
        fb.stop()
        subprocess.run([program, "broker", "start"], env=fb.env, check=True, capture_output=True)
        lease, url = fb.lease("T"), f"https://127.0.0.1:{port}/"
        yield {
            "fb": Route(url, lease["T"], lease["NODE_EXTRA_CA_CERTS"], lease["HTTPS_PROXY"]),
            "mitmproxy": Route(url, mitmproxy.PLACEHOLDER, mitm_ca_file, mitm_url),
            "sandbox-runtime": through_srt,
            "nginx": Route(f"https://127.0.0.1:{reverse_port}/", "placeholder", ca_file),
            "bare relay": Route(f"https://127.0.0.1:{relay_port}/", TOKEN, ca_file),
            "no proxy": Route(url, TOKEN, ca_file),  # The ceiling that the load generator and upstream set.
        }


@contextmanager
def relaying(python, folder, upstream_port):
    port = free_port()
    with serving([python, "-I", bare_relay.__file__, str(port), str(upstream_port)], port, cwd=folder):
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


def transfers(routes, files):
    write_text_ending_in_token(files / "big")
    ending = load.curl(routes["fb"], "files/big", "--range", "-100")
    assert ending.endswith(routes["fb"].token), "the download was not scrubbed"

    def upload(route):
        rate = load.megabytes_per_second(route, "files/put", GIB, "--upload-file", files / "big")
        assert (files / "put").stat().st_size == GIB
        (files / "put").unlink()
        return rate

    download = partial(load.megabytes_per_second, path="files/big", size=GIB)
    for what, transfer in (("1 GiB download", download), ("1 GiB upload", upload)):
        rates = interleaved({name: partial(transfer, route) for name, route in routes.items()}, ROUNDS)
        yield from beside_peers(what, "MB/s", rates, {"mitmproxy": 2, "nginx": 0.5})


def write_text_ending_in_token(path):
    # Text in the token's own alphabet is the scanner's hard case.
    block = base64.b64encode(random.Random(0).randbytes(3 << 18))
    with path.open("wb") as file:
        file.writelines([block] * (GIB // len(block)))
        file.seek(GIB - len(TOKEN))
        file.write(TOKEN.encode())
    os.sync()  # Else the first transfers share the machine with its write-back.


def beside_peers(what, unit, rates, targets, note=""):
    for peer in list(rates)[1:]:
        remark = note if peer == "no proxy" else ""
        yield Ratio(what, unit, rates["fb"], peer, rates[peer], at_least=targets.get(peer), note=remark)
