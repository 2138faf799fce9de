"""`fb hook AGENT`: hand the agent's call to the broker. Every import here is paid for on each tool call.

Agents let a call through when its hook crashes or times out, so every failure ends in status 2.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys

from broker.door import wire
from broker.door.client import Waiting, call
from broker.errors import BrokerError
from broker.home import Home
from broker.policy.text import printable

BLOCK = 2
_USAGE = "usage: fb hook claude|codex|kiro [--no-interactive] [--timeout SECONDS]"
_ANSWER_SECONDS = 20  # for a broker that has to start, or hangs
_MARGIN_SECONDS = 3
# When each agent stops waiting, as `fb hook install` sets it or, for Kiro, by default.
_AGENT_TIMEOUTS = {"claude": 120, "codex": 120, "kiro": 30}


def main(arguments: "list[str]") -> None:
    try:
        output, reason = _ask_broker(arguments)
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    except Waiting as unanswered:
        reason = f"fb: {unanswered}"
    except BaseException as error:
        cause = error if isinstance(error, BrokerError) else f"the hook failed with {type(error).__name__}"
        reason = f"fb could not check this call, so it is refused: {printable(str(cause))}"
    try:
        if reason:
            print(reason, file=sys.stderr, flush=True)
    finally:
        os._exit(BLOCK if reason else 0)  # Skips the interpreter's clean-up, a tenth of the whole call.


def _ask_broker(arguments: "list[str]") -> "tuple[bytes, str]":
    agent, *options = arguments
    interactive = "--no-interactive" not in options
    options = [option for option in options if option != "--no-interactive"]
    if agent not in _AGENT_TIMEOUTS or (
        options and (options[:-1] != ["--timeout"] or not options[1].isdigit())
    ):
        raise BrokerError(_USAGE)
    seconds = max((int(options[1]) if options else _AGENT_TIMEOUTS[agent]) - _MARGIN_SECONDS, 1)
    _signal.signal(_signal.SIGALRM, _give_up)
    first_alarm = min(seconds, _ANSWER_SECONDS)
    _signal.alarm(first_alarm)

    payload = sys.stdin.buffer.read(wire.MAX_CALL_BYTES)
    if len(payload) > wire.MAX_CALL_BYTES - 8192:
        raise BrokerError(f"a tool call is limited to {wire.MAX_CALL_BYTES >> 20} MiB")
    # Claude's `cwd` follows its `cd`s. This does not.
    project = os.fsencode(os.environ.get("CLAUDE_PROJECT_DIR", "")) if agent == "claude" else b""
    home = Home.from_environment()
    try:
        output, reason = call(home, "hook", wire.patience(interactive, 0), agent.encode(), project, payload)
    except Waiting:
        left = seconds - (first_alarm - _signal.alarm(0))
        _signal.alarm(max(left, 1))
        patience = wire.patience(interactive, max(left - _MARGIN_SECONDS, 0))
        output, reason = call(home, "hook", patience, agent.encode(), project, payload)
    return output, reason.decode()


def _give_up(_number: int, _frame: object) -> None:
    raise BrokerError("the broker did not answer in time")
