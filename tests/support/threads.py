"""Running commands in a real thread."""

import os
import subprocess
from contextlib import contextmanager
from functools import cache

from broker.threads import sandbox
from tests.support.fb import FB
from tests.support.programs import need, unavailable


@cache
def _lock_is_available():
    return need("bwrap") and subprocess.run(sandbox.trial()).returncode == 0


def need_lock():
    if not _lock_is_available():
        unavailable("this machine allows no user namespaces")


def path_with(fb, *programs):
    return {"PATH": ":".join([*(os.path.dirname(need(name)) for name in programs), fb.env["PATH"]])}


def inside(fb, script, *options, **more):
    """Run shell text in a thread that remembers nothing from earlier tests."""
    need_lock()
    return fb.run("thread", "run", "--reset", *options, "--", "sh", "-ec", script, **more)


class LiveThread:
    def __init__(self, process):
        self.process = process

    def send(self, script):
        self.process.stdin.write(f'({script}) </dev/null 2>&1; echo "\n@@ $?"\n')
        self.process.stdin.flush()

    def result(self, status=0):
        printed = ""
        while not (line := self.process.stdout.readline()).startswith("@@ "):
            assert line, f"the thread ended after {printed!r}"
            printed += line
        assert status in (None, int(line[3:])), f"exit {line[3:]}{printed}"
        return printed[:-1]

    def run(self, script, status=0):
        self.send(script)
        return self.result(status)


@contextmanager
def live_thread(fb, *options, cwd=None, env=None):
    """A shell in a thread, which stays up during the block."""
    need_lock()
    command = [FB, "thread", "run", "--reset", *map(str, options), "sh"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=fb.env | (env or {}), cwd=cwd or fb.work, **streams) as process:
        try:
            thread = LiveThread(process)
            thread.run("true")
            yield thread
        finally:
            process.terminate()
            process.stdin.close()
            try:
                process.wait(30)
            finally:
                process.kill()
