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

BLOCK = 2
_USAGE = "usage: fb hook claude|codex|kiro [--no-interactive] [--timeout SECONDS] [--project DIR]"
_ANSWER_SECONDS = 20  # for a broker that has to start, or hangs
_MARGIN_SECONDS = 3
# When each agent stops waiting, as `fb hook install` sets it or, for Kiro, by default.
_AGENT_TIMEOUTS = {"claude": 120, "codex": 120, "kiro": 30}


def main(arguments: "list[str]") -> None:
    status = BLOCK
    try:
        if reason := _reason_to_block(arguments):
            print(reason, file=sys.stderr, flush=True)
        else:
            status = 0
    finally:
        os._exit(status)  # Skips the interpreter's clean-up, a tenth of the whole call.


def _reason_to_block(arguments: "list[str]") -> str:
    try:
        output, reason = _ask_broker(arguments)
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    except Waiting as unanswered:
        return f"fb: {unanswered}"
    except BaseException as error:
        from broker.policy.text import printable

        cause = error if isinstance(error, BrokerError) else f"the hook failed with {type(error).__name__}"
        return f"fb could not check this call, so it is refused: {printable(str(cause))}"
    return reason


def _options(words: "list[str]") -> "dict[str, str]":
    options = dict(zip(words[::2], words[1::2], strict=False))
    if len(words) % 2 or options.keys() - {"--timeout", "--project"}:
        raise BrokerError(_USAGE)
    return options


def _ask_broker(arguments: "list[str]") -> "tuple[bytes, str]":
    agent, *words = arguments
    interactive = "--no-interactive" not in words
    options = _options([word for word in words if word != "--no-interactive"])
    if agent not in _AGENT_TIMEOUTS or not options.get("--timeout", "1").isdecimal():
        raise BrokerError(_USAGE)
    seconds = max(int(options.get("--timeout", _AGENT_TIMEOUTS[agent])) - _MARGIN_SECONDS, 1)
    _signal.signal(_signal.SIGALRM, _give_up)
    first_alarm = min(seconds, _ANSWER_SECONDS)
    _signal.alarm(first_alarm)

    payload = sys.stdin.buffer.read(wire.MAX_CALL_BYTES)
    if len(payload) > wire.MAX_CALL_BYTES - 8192:
        raise BrokerError(f"a tool call is limited to {wire.MAX_CALL_BYTES >> 20} MiB")
    # Claude's `cwd` follows its `cd`s. This does not.
    folder = options.get("--project", os.environ.get("CLAUDE_PROJECT_DIR") if agent == "claude" else None)
    project = os.fsencode(os.path.abspath(folder)) if folder else b""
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
