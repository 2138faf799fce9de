"""One thread floods the broker. Memory stays bounded, and another thread stays served."""

import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from broker.door.wire import build
from tests.faults.rig import MIB, footprint, logged_errors, pid_of
from tests.support.fb import eventually
from tests.support.threads import live_thread


@pytest.fixture(scope="module")
def threads(fb, module_server):
    fb.set_secret("T", hosts=[module_server.host])
    shutil.copy(Path(__file__).with_name("flood.py"), fb.work)
    (other := fb.user_home / "other").mkdir()
    with ExitStack() as running:
        yield [
            running.enter_context(live_thread(fb, "--name", name, "-s", "T", cwd=cwd))
            for name, cwd in (("loud", fb.work), ("quiet", other))
        ]


@pytest.fixture
def flood(fb, threads, module_server):
    """Returns what the flood printed, and how much the broker had grown while it was being held."""
    (loud, quiet), pid = threads, pid_of(fb)
    done = fb.work / "done"

    def flood(kind):
        done.unlink(missing_ok=True)
        before = footprint(pid)
        loud.send(shlex.join([sys.executable, "flood.py", kind, build()]))
        try:
            printed = loud.process.stdout.readline()
            during = footprint(pid)
            ask = f"curl -sS -m 10 --noproxy '' -H \"Authorization: $T\" {module_server.url}"
            assert quiet.run(f"timeout 10 fb secret run -s T true && {ask}") == "ok"
        finally:
            done.touch()
            rest = loud.result(status=None)
        assert not rest, printed + rest
        assert not logged_errors(fb)
        print(kind, printed, (during.memory - before.memory) // MIB, during.descriptors - before.descriptors)
        if kind != "leases":
            eventually(lambda: footprint(pid).descriptors <= before.descriptors + 2)
        return printed, during.memory - before.memory, during.descriptors - before.descriptors

    return flood


def test_large_calls_that_never_end(flood):
    assert flood("calls")[1] < 128 * MIB


def test_a_call_of_millions_of_fields(flood):
    printed, memory, _ = flood("fields")
    assert "too much" in printed
    assert memory < 128 * MIB


def test_notes_from_a_caller_that_hangs_up_and_answers_that_nobody_reads(flood):
    printed, memory, _ = flood("notes")
    assert "a thread holds at most" in printed
    assert memory < 192 * MIB


def test_descriptors(flood):
    assert flood("descriptors")[2] < 4400


def test_connections(flood):
    printed, memory, descriptors = flood("connections")
    assert "503" in printed
    assert memory < 96 * MIB
    assert descriptors < 4400


def test_approvals(fb, flood):
    printed, memory, _ = flood("approvals")
    assert "too many approvals" in printed
    assert memory < 32 * MIB


def test_leases(flood):
    printed, memory, _ = flood("leases")
    assert "limit" in printed
    assert memory < 64 * MIB
