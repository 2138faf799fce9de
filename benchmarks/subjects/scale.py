"""The same work with 10,000 secrets, 10,000 rules and 1,000,000 audit records as with ten of each."""

import contextlib
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import psutil

from benchmarks import load, nginx
from benchmarks.ratio import Ratio
from benchmarks.subjects import hook
from benchmarks.subjects.proxy import TOKEN
from benchmarks.timing import interleaved, milliseconds
from tests.broker.admin.console.scene import traffic
from tests.broker.policy.report.synthetic import plant
from tests.support.fb import Fb
from tests.support.install import build_wheel, install
from tests.support.servers import authority_pem

DAILY = {"secret run": "secret run -s T true", "thread run": "thread run -s T true"}
OTHER = ("secret list", "secret show T", "policy check ls", "policy show", "tools", "approvals", "audit list",
         "audit verify", "report", "thread list", "key status", "doctor", "--help", "audit export",
         "secret history T", "secret requests", "policy test", "policy history", "key slots", "config get",
         "broker status", "note add text", "note list", "board add text", "board list")  # fmt: skip
CHANGES = ("secret set T", "secret bind T --used-by git", "secret rollback T 1", "policy allow shell make",
           "config set approval-wait 5", "backup saved --yes", "restore saved --yes")  # fmt: skip
_PLANTED_AT_ONCE = 200_000


def measure(folder):
    program = install(build_wheel(folder / "dist"), folder)
    with (
        nginx.upstream(folder / "upstream", TOKEN) as port,
        filled(folder / "small", port, 10, 10, 10) as small,
        filled(folder / "large", port, 10_000, 10_000, 1_000_000) as large,
    ):
        sizes = {"small": small, "large": large}

        def compared(what, trial, rounds, unit="ms", **target):
            found = interleaved({name: trial(fb) for name, fb in sizes.items()}, rounds, warm_up=rounds > 3)
            return Ratio(what, unit, found["large"], "ten of each", found["small"], **target)

        def command(words):
            return lambda fb: partial(_in_project, fb, [program, *words.split()])

        def change(words):
            return lambda fb: partial(_change, fb, program, words)

        yield compared("cold start", lambda fb: partial(cold_start, fb, program), 3)
        yield compared("idle memory", lambda fb: partial(idle, fb, memory=True), 1, "MiB")
        yield compared("idle CPU", lambda fb: partial(idle, fb, memory=False), 1, "ms/s")
        for what, words in DAILY.items():
            yield compared(what, command(words), 50, at_most=1.2)
        asking = partial(hook.trial, [program, "hook", "claude"], text=hook.EVERYDAY, expected='"allow"')
        yield compared("hook call", asking, 100, at_most=1.2)
        for words in OTHER:
            yield compared(words, command(words), 3)
        routes = {fb: load.route_through(fb, port) for fb in sizes.values()}
        yield compared(
            "a request",
            lambda fb: lambda: 1e6 / load.requests_per_second(routes[fb], 32),
            3,
            "µs",
            at_most=1.2,
        )
        yield compared("new connection", lambda fb: partial(new_connection, routes[fb]), 30)
        with filled(folder / "medium", port, 1000, 10, 10) as medium:
            few, many = rotation(medium, port), rotation(large, port)
        for words in CHANGES:  # Last, since a restore sets the log aside.
            yield compared(
                " ".join(words.split()[:2]), lambda fb, w=words: partial(_change, fb, program, w), 3
            )
    note = f"the slowest request meanwhile took {many[1]:.0f} ms"
    yield Ratio("rotate 10,000", "ms", many[0], "1,000 secrets", few[0], at_most=12, note=note)


@contextlib.contextmanager
def filled(folder, port, secrets, rules, records):
    with Fb(folder) as fb:
        hook.set_rules(fb, rules)
        (fb.folder / "values.json").write_text(
            json.dumps({f"S{n}_TOKEN": f"ghp_{n:036x}" for n in range(secrets - 1)})
        )
        fb.admin("secret", "import", fb.folder / "values.json", "--yes")
        fb.configure("upstream-ca", authority_pem())
        fb.set_secret("T", TOKEN, hosts=[f"127.0.0.1:{port}"])
        assert len(fb.json("secret", "list")) == secrets
        planted = iter(traffic(records))
        for _ in range(0, records, _PLANTED_AT_ONCE):
            plant(fb, islice(planted, _PLANTED_AT_ONCE))
        yield fb


def _in_project(fb, command):
    with contextlib.chdir(fb.work):
        return milliseconds(command, fb.env)


def _change(fb, program, words):
    command = [program, "--key-file", fb.key_file, *words.split()]
    start = time.perf_counter()
    subprocess.run(command, input=TOKEN.encode(), env=fb.env, cwd=fb.work, capture_output=True, check=True)
    return (time.perf_counter() - start) * 1000


def cold_start(fb, program):
    fb.stop()
    return _in_project(fb, [program, *DAILY["secret run"].split()])


def idle(fb, memory, seconds=10):
    broker = psutil.Process(json.loads(fb.door("status")[0])["pid"])
    if memory:
        return broker.memory_info().rss / (1 << 20)
    with open(f"/proc/{broker.pid}/schedstat") as before, open(before.name) as after:
        used = int(before.read().split()[0])
        time.sleep(seconds)
        return (int(after.read().split()[0]) - used) / 1e6 / seconds


def new_connection(route):
    """CONNECT, a TLS handshake with the broker, and one request."""
    return float(load.curl(route, "", "--output", "/dev/null", "--write-out", "%{time_total}")) * 1000


def rotation(fb, port):
    """How long it takes, and the slowest request of one client meanwhile."""
    lease, admin, slowest = fb.lease("T"), fb.admin_client(), 0
    with lease.http() as client, ThreadPoolExecutor() as pool:
        fetch = partial(
            client.get, f"https://127.0.0.1:{port}/", headers={"Authorization": f"Bearer {lease['T']}"}
        )
        fetch()
        rotating = pool.submit(admin.post, "/keys/rotate")
        while not rotating.done():
            slowest = max(slowest, fetch().raise_for_status().elapsed.total_seconds())
            time.sleep(0.005)
    return rotating.result().raise_for_status().elapsed.total_seconds() * 1000, slowest * 1000
