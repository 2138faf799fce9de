"""Setting rules, calling hooks and answering approvals, without the CLI's start-up time."""

import json
import subprocess
from contextlib import contextmanager

from broker.policy.settings import DEFAULT_TEXT
from tests.support.fb import FB, eventually


def add_rule(fb, effect, capability, pattern):
    fb.api("/policy/add", {"effect": effect, "capability": capability, "pattern": pattern})


def start_afresh(fb):
    """For a shared broker: the shipped rules, and nothing waiting."""
    for approval in pending(fb):
        answer(fb, approval, allow=False)
    fb.api("/policy/text", {"text": DEFAULT_TEXT, "based_on": fb.api("/policy")["version"]})


def decision(fb, text, cwd=None, capability="shell"):
    [reply] = fb.door("check", capability.encode(), bytes(cwd or fb.work), text.encode())
    return json.loads(reply)["decision"]


def pending(fb):
    return fb.api("/approvals")["pending"]


def next_question(fb):
    """The oldest approval that a caller is waiting for, as soon as there is one."""
    return eventually(lambda: [one for one in pending(fb) if one["waiting"]], seconds=60)[0]


def answer(fb, approval, allow=True, **scope):
    fb.api("/approvals/answer", {"id": approval["id"], "allow": allow, **scope})


def last_prompt(fb):
    return [record for record in fb.audit() if record["event"] == "prompt"][-1]


def tool_call(fb, tool, given, event="PreToolUse", **more):
    fields = {"hook_event_name": event, "session_id": "s", "cwd": str(fb.work), "tool_name": tool}
    return json.dumps(fields | {"tool_input": given} | more)


def shell_call(fb, command, **more):
    return tool_call(fb, "Bash", {"command": command}, **more)


def queue_ask(fb, command):
    """Leave a question in the queue, as a hook that stopped waiting does."""
    fb.run("hook", "codex", "--timeout", "6", stdin=shell_call(fb, command), status=2)
    return pending(fb)[-1]


@contextmanager
def waiting_hook(fb, command):
    """A call of Codex's hook that is under way. Gives a function that waits for its verdict."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([FB, "hook", "codex"], env=fb.env, **streams) as process:
        process.stdin.write(shell_call(fb, command))
        process.stdin.close()
        try:
            yield lambda: "deny" if process.stdout.read() or process.wait() else "allow"
        finally:
            process.kill()
