"""Killing a real process at a chosen system call."""

import os
import signal
import subprocess

from tests.support.programs import need, unavailable


def killed_at(calls, nth, work):
    """Run `work` in a child that gets SIGKILL on entering its nth such call. False if it finished first."""
    strace = need("strace")
    wait, go = os.pipe()
    if not (child := os.fork()):
        try:
            os.read(wait, 1)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    calls = ",".join(f"?{call}" for call in calls.split())  # Not every architecture has each.
    options = [f"--trace={calls}", f"--inject={calls}:signal=KILL:when={nth}", f"--attach={child}"]
    with subprocess.Popen([strace, "-o", os.devnull, *options], stderr=subprocess.PIPE, text=True) as tracer:
        greeting = tracer.stderr.readline()
        os.write(go, b"!")
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(wait)
    os.close(go)
    if "attached" not in greeting:
        unavailable(f"strace cannot attach here: {greeting}")
    assert status in (0, -signal.SIGKILL)
    return status != 0
