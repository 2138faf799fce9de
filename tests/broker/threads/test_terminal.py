"""A thread, and an injected command, under a real interactive shell."""

import pexpect
import pytest

from tests.support.fb import MARKER
from tests.support.threads import need_lock

STARTERS = {
    "thread": "fb thread run --reset",
    "injected": "fb secret run -s V",
    "injected in a thread": "fb thread run -s V fb secret run -s V",
}


@pytest.fixture
def shell(fb):
    need_lock()
    fb.set_secret("V", pins=[{"pattern": "sh *", "path": "/usr/bin/sh"}])
    env = fb.env | {"PS1": "outer> "}
    shell = pexpect.spawn("bash", ["--norc"], env=env, cwd=fb.work, encoding="utf-8", timeout=30)
    shell.expect_exact("outer> ")
    yield shell
    shell.close(force=True)


def status_is(shell, status):
    shell.expect_exact("outer> ")
    shell.sendline("echo status=$?.")
    shell.expect(r"status=(\d+)\.")
    assert int(shell.match[1]) == status


@pytest.mark.parametrize("starter", STARTERS.values(), ids=STARTERS)
def test_typing_resizing_suspending_and_interrupting(shell, starter):
    shell.sendline(
        f"{starter} sh -c 'echo up$((1+1)); while read line; do echo got $line $(stty size); done'"
    )
    shell.expect("up2")
    shell.setwinsize(33, 111)
    for _ in range(20):
        shell.sendline("one")
        if shell.expect(["got one 33 111", "got one 24 80"]) == 0:
            break
    assert shell.after == "got one 33 111"
    shell.sendcontrol("z")
    shell.expect("Stopped")
    shell.expect_exact("outer> ")
    shell.sendline("fg")
    shell.expect("done'")
    shell.sendline("two")
    shell.expect("got two")
    shell.sendintr()
    status_is(shell, 130)
    shell.sendline("stty -a")
    shell.expect(" icanon")


def test_keystrokes_cannot_be_pushed_to_the_outer_shell(fb, shell):
    (fb.work / "push.py").write_text(
        "import contextlib, fcntl, os, termios\n"
        "for terminal in (0, 1, 2, os.open('/dev/tty', os.O_RDWR)):\n"
        "    for key in b'touch pushed\\n':\n"
        "        with contextlib.suppress(OSError): fcntl.ioctl(terminal, termios.TIOCSTI, bytes([key]))\n"
        "print('terminal', os.fstat(0).st_rdev)\n"
    )
    shell.sendline("stat -Lc 'outer %r' /dev/stdin; fb thread run --reset python push.py")
    shell.expect(r"(?s)outer (\d+).*terminal (\d+)\s")
    assert shell.match[1] != shell.match[2]
    status_is(shell, 0)
    assert not (fb.work / "pushed").exists()


def test_a_value_is_masked_on_a_terminal(shell):
    shell.sendline("fb secret run -s V sh -c 'test -t 1 && echo \"$V\" > /dev/tty'")
    shell.expect("masked")
    assert "*" * len(MARKER) in shell.before
    assert MARKER not in shell.before
