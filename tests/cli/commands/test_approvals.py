import io
from contextlib import contextmanager

import pexpect
import pytest

from tests.support.fb import FB
from tests.support.permissions import (
    add_rule,
    answer,
    decision,
    next_question,
    pending,
    queue_ask,
    shell_call,
    start_afresh,
    waiting_hook,
)

UP, DOWN, ENTER, ESCAPE = "\x1b[A", "\x1b[B", "\r", "\x1b"
TRICKS = "deploy '\x1b]0;title\x07 \x9b2J [red]x[/red] \u202egnp.exe \r\n'"
SPELLED_OUT = r"deploy '\x1b]0;title\x07 \x9b2J [red]x[/red] \u202egnp.exe \r\n'"


@pytest.fixture(autouse=True)
def shipped_rules(fb):
    start_afresh(fb)


@contextmanager
def terminal(fb, *arguments):
    words = ["--key-file", str(fb.key_file), *arguments]
    with pexpect.spawn(FB, words, env=fb.env, cwd=fb.work, encoding="utf-8", dimensions=(40, 200)) as child:
        child.logfile_read = io.StringIO()
        yield child


def choose(child, *keys):
    child.expect_exact("Enter chooses")  # The hint comes once the picker takes keys.
    for key in keys:
        child.send(key)
        if key in (UP, DOWN):
            child.expect_exact("Enter chooses")


def test_a_session_at_the_watch(fb):
    with terminal(fb, "approvals", "watch") as watch:
        with waiting_hook(fb, "make once") as verdict:
            choose(watch, ENTER)
            assert (verdict(), decision(fb, "make once")) == ("allow", "ask")

        with waiting_hook(fb, "make never") as verdict:
            choose(watch, UP, ENTER)
            assert verdict() == "deny"

        with waiting_hook(fb, "git pull --rebase") as verdict:
            for offer in ("git pull --rebase", "git pull *", "git *", "*"):
                watch.expect_exact(f": shell {offer}")
            choose(watch, DOWN, DOWN, ENTER)
            choose(watch, DOWN, ENTER)
            assert verdict() == "allow"
        assert fb.api("/policy")["rules"][-1] == {"allow": "shell", "match": "git pull *"}

        # While a person watches, Claude's questions come here too.
        fb.run("hook", "claude", "--timeout", "6", stdin=shell_call(fb, "make later"), status=2)
        choose(watch, ESCAPE)
        watch.expect_exact("Left waiting")
        assert len(pending(fb)) == 1

        question = queue_ask(fb, "make elsewhere")
        choose(watch)
        answer(fb, question)
        watch.expect_exact("Answered elsewhere")

        watch.sendintr()
        watch.expect(pexpect.EOF)
        assert "For this thread" not in watch.logfile_read.getvalue()
        assert "Traceback" not in watch.logfile_read.getvalue()


def test_keys_typed_ahead_answer_nothing(fb):
    with terminal(fb, "approvals", "watch") as watch:
        watch.expect_exact("Waiting for questions")
        watch.send(ENTER)
        queue_ask(fb, "make unread")
        choose(watch, ESCAPE)
        watch.expect_exact("Left waiting")


@pytest.mark.parametrize("arguments", [("approvals",), ("approvals", "watch")])
def test_an_agents_text_is_shown_as_text(fb, arguments):
    question = queue_ask(fb, f"{TRICKS} {len(arguments)}")
    with terminal(fb, *arguments) as child:
        child.expect_exact(SPELLED_OUT)
        child.expect_exact(["Enter chooses", pexpect.EOF])
        shown = child.logfile_read.getvalue()
    assert question["id"] in shown
    assert not any(trick in shown for trick in ("\x1b]", "\x07", "\x9b", "\u202e"))


def test_a_persons_own_command_asks_right_there(fb):
    fb.set_secret("T", hosts=["localhost:1"])
    add_rule(fb, "ask", "secret", "T")
    for keys, status in (((ENTER,), 0), ((ESCAPE,), 126), ((UP, ENTER), 126)):
        with terminal(fb, "secret", "run", "-s", "T", "expr", "6", "*", "7") as child:
            child.expect_exact("use T with expr")
            choose(child, *keys)
            assert ("42\r\n" in child.read(), child.wait()) == (status == 0, status)


def test_answering_takes_proof(fb):
    question = queue_ask(fb, "make proof")
    for verb in ("allow", "deny"):
        assert fb.run("approvals", verb, question["id"], status=None).returncode
    with fb.admin_client(proven=False) as client:
        assert client.post("/approvals/answer", json={"id": question["id"], "allow": True}).is_error
    assert len(pending(fb)) == 1


def test_allow_takes_a_scope_and_for_alone_means_the_narrowest(fb):
    question = queue_ask(fb, "cmake --build x")
    assert "base command" in fb.admin("approvals", "allow", question["id"], "--scope", "x", status=125).stderr
    fb.admin("approvals", "allow", question["id"], "--for", "always")
    assert (decision(fb, "cmake --build x"), decision(fb, "cmake .")) == ("allow", "ask")
    with waiting_hook(fb, "cmake .") as verdict:
        fb.admin("approvals", "allow", next_question(fb)["id"], "--scope", "base")
        assert (verdict(), decision(fb, "cmake y")) == ("allow", "allow")


def test_deny_all_empties_the_queue(fb):
    for number in range(3):
        queue_ask(fb, f"make {number}")
    assert "3 actions" in fb.admin("approvals", "deny", "--all").stdout
    assert fb.json("approvals") == []
