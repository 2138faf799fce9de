import sys
import time
from contextlib import contextmanager

import pexpect
import pytest

PEM = "-----BEGIN KEY-----\n" + "QUJD" * 16 + "\nREVG\n-----END KEY-----\n"


@contextmanager
def asking(call, tmp_path):
    script = f"from cli import prompts; open('answer', 'wb').write(prompts.{call}); print('done'); input()"
    child = pexpect.spawn(sys.executable, ["-c", script], cwd=tmp_path, timeout=30)
    child.delaybeforesend = None
    child.expect_exact(": ")
    try:
        yield child
    finally:
        child.close()


def answer(child, tmp_path):
    child.expect_exact("done")
    assert child.before == b"\r\n", "something was echoed"
    assert child.getecho()
    return (tmp_path / "answer").read_text()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        pytest.param("token\r", "token\n", id="typed"),
        pytest.param("token\r\n", "token\n", id="pasted with CRLF"),
        pytest.param("token\x04", "token", id="Ctrl-D"),
        pytest.param("junk\x15toké\x7fen\r", "token\n", id="edited"),
        pytest.param("to\x1aken\r", "token\n", id="Ctrl-Z"),
        pytest.param("x" * 20_000 + "\r", "x" * 20_000 + "\n", id="longer than a terminal's line"),
        pytest.param(PEM.replace("\n", "\r") * 200, PEM * 200, id="many lines"),
        pytest.param(PEM.replace("\n", "\r\n"), PEM, id="many lines with CRLF"),
        pytest.param(PEM.rstrip(), PEM.rstrip(), id="no last line break"),
    ],
)
def test_a_value_arrives_whole_and_unseen(tmp_path, keys, expected):
    with asking("value('T')", tmp_path) as child:
        child.send(keys)
        assert answer(child, tmp_path) == expected


def test_a_paste_that_stalls_is_still_taken_whole(tmp_path):
    with asking("value('T')", tmp_path) as child:
        child.send(PEM[:40])
        time.sleep(0.3)
        child.send(PEM[40:])
        assert answer(child, tmp_path) == PEM


def test_a_pasted_passphrase_loses_its_line_break(tmp_path):
    with asking("passphrase().material", tmp_path) as child:
        child.send(" pass phrase \r\n")
        assert answer(child, tmp_path) == " pass phrase "


def test_ctrl_c_gives_the_echo_back(tmp_path):
    with asking("value('T')", tmp_path) as child:
        child.sendintr()
        child.expect_exact("KeyboardInterrupt")
        assert child.getecho()
