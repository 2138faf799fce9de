"""The scopes that a person can approve an action for, from the narrowest to the widest."""

import posixpath
import re
import shlex
from typing import NamedTuple

from broker.policy.actions import FILE_TOOLS, Action, Capability
from broker.policy.context import Context, Policy
from broker.policy.decision import Decision
from broker.policy.engine import decide
from broker.policy.globs import escape_path, escape_text
from broker.policy.matcher import BadPattern
from broker.policy.patterns import EVERYTHING
from broker.policy.rules import Rule, RuleSet
from broker.policy.targets import request_of
from broker.policy.urls import path_readings

_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")

Ladder = dict[str, list[str]]  # each tier's label, with its patterns for one part of an action


class Tier(NamedTuple):
    label: str
    rules: tuple[Rule, ...]


def scope_tiers(decision: Decision, policy: Policy, context: Context) -> list[Tier]:
    """Only tiers that differ and that let the action through. With none, it can be approved only once."""
    parts = decision.deciding_parts
    # Shell text without words is a doubt, which no rule answers.
    if decision.effect == "allow" or any(
        p.action.capability == "shell" and not p.action.words for p in parts
    ):
        return []
    try:
        ladders = [_ladder(part.action, context) for part in parts]
    except ValueError:  # a URL that could not be checked
        return []
    tiers: dict[tuple[Rule, ...], Tier] = {}
    for height, label in enumerate(ladders[0]):
        rungs = [_rung(ladder, height, leads=ladder.keys() == ladders[0].keys()) for ladder in ladders]
        rules = _rules(parts, rungs)
        if rules not in tiers and _lets_through(rules, decision.action, policy, context):
            tiers[rules] = Tier(label, rules)
    return list(tiers.values())


def _rung(ladder: Ladder, height: int, *, leads: bool) -> list[str]:
    """Widening a command does not widen the paths that it happens to touch."""
    return list(ladder.values())[height if leads else 0]


def _rules(parts: list[Decision], rungs: list[list[str]]) -> tuple[Rule, ...]:
    asked: dict[tuple[Capability, str], set[str]] = {}
    for part, patterns in zip(parts, rungs, strict=True):
        for pattern in patterns:
            asked.setdefault((part.action.capability, pattern), set()).update(
                hit.pattern for hit in part.hits
            )
    return tuple(
        Rule("allow", capability, (pattern,), despite=tuple(sorted(despite)))
        for (capability, pattern), despite in asked.items()
    )


def _lets_through(rules: tuple[Rule, ...], action: Action, policy: Policy, context: Context) -> bool:
    try:
        return decide(action, policy.adding(RuleSet(rules)), context).effect == "allow"
    except BadPattern:  # too long for a pattern, say
        return False


def _ladder(action: Action, context: Context) -> Ladder:
    if action.capability in FILE_TOOLS:
        return _file_ladder(action, context)
    match action.capability:
        case "shell":
            return _command_ladder(action.words)
        case "http" | "browser":
            return _request_ladder(action)
        case "aws":
            return _aws_ladder(action)
        case "mcp":
            server = action.subject.partition("/")[0]
            return {
                "this tool": [escape_text(action.subject)],
                "this server": [f"{escape_text(server)}/*"],
                "entire tool": [EVERYTHING],
            }
    any_program = {"any program": [shlex.quote(action.subject)]}
    return {"this program": [shlex.join((action.subject, *action.words))], **any_program}


def _command_ladder(words: tuple[str, ...]) -> Ladder:
    full = shlex.join(words)
    has_subcommand = len(words) > 1 and _SUBCOMMAND.fullmatch(words[1])
    return {
        "full command": [full],
        "partial command": [f"{shlex.join(words[:2])} *" if has_subcommand else full],
        "base command": [f"{shlex.quote(words[0])} *"],
        "entire tool": [EVERYTHING],
    }


def _file_ladder(action: Action, context: Context) -> Ladder:
    paths = context.spellings(action.subject)
    is_folder = context.files.entries(paths[-1]) is not None
    folders = [path if is_folder or path.count("/") == 1 else posixpath.dirname(path) for path in paths]
    return {
        "these paths": [escape_path(path) for path in paths],
        "their directory": [escape_path(folder) for folder in folders],
        "entire tool": [EVERYTHING],
    }


def _request_ladder(action: Action) -> Ladder:
    request = request_of(action)
    if "*" in request.subject:
        raise ValueError("a host cannot be escaped")
    host = f"{request.subject}:{request.port}"
    ladder: Ladder = {}
    readings = path_readings(request.path)
    if all(path.strip("/") for path in readings):  # the root would cover the whole host
        ladder["this path"] = [f"{request.method} {host}{escape_text(path)}" for path in readings]
    if action.capability == "browser":
        return {**ladder, "this host": [host], "entire tool": [EVERYTHING]}
    if request.method:
        ladder["this method on this host"] = [f"{request.method} {host}"]
    return {**ladder, "this host": [host]}


def _aws_ladder(action: Action) -> Ladder:
    operation = escape_text(action.subject)
    call = f"{operation} {escape_text(action.region)}".strip()
    bucket = action.path.partition("/")[0]
    return {
        "this call": [f"{call} s3://{escape_text(action.path)}" if bucket else call],
        "this operation on this bucket": [f"{call} s3://{escape_text(bucket)}" if bucket else call],
        "this operation": [operation],
        "this service": [f"{operation.partition(':')[0]}:*"],
    }
