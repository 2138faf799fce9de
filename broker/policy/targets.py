"""An action as rules see it, and which of the matching rules count."""

from collections.abc import Sequence
from typing import NamedTuple

from broker.policy.actions import Action, Capability
from broker.policy.context import Context
from broker.policy.decision import Decision, by_rules
from broker.policy.matcher import WORD_BREAK
from broker.policy.rules import Hit, Reading, RuleSet
from broker.policy.shell.model import Command, Safety
from broker.policy.urls import path_readings, split_url, without_dot_segments

# Deleting a file or editing a notebook changes it, so what restricts writes restricts those too.
_ALSO_RESTRICTED_BY: dict[Capability, tuple[Capability, ...]] = {"delete": ("write",), "notebook": ("write",)}
# Stands for whatever a tree holds. Only a pattern that covers the whole tree matches it.
_ANY_DESCENDANT = "/\1" * 8


class Target(NamedTuple):
    action: Action
    possible: Sequence[Reading]  # a deny or ask needs one of these
    required: Sequence[Reading]  # an allow needs all of these; with none, no allow applies
    needs_literal: bool = False  # an allow with a wildcard does not count


def command_target(command: Command) -> Target:
    possible = [(WORD_BREAK.join(words),) for words in (command.words, *command.aliases)]
    required = [] if command.doubt else possible[:1]
    return Target(
        Action.command(command.words), possible, required, command.safety is Safety.PRINTS_CREDENTIAL
    )


def file_target(action: Action, spellings: Sequence[str], context: Context) -> Target:
    readings = [context.names(path) for path in spellings]
    below = [context.names(path.rstrip("/") + _ANY_DESCENDANT) for path in spellings if action.recursive]
    return Target(action, readings, readings + below)


def request_of(action: Action) -> Action:
    """A browser action is matched as the request that it makes."""
    return Action.http("GET", *split_url(action.subject)) if action.capability == "browser" else action


def plain_target(action: Action) -> Target:
    """For the capabilities that involve neither shell syntax nor the disk."""
    texts = [action.subject]
    if action.capability in ("http", "browser"):
        request = request_of(action)
        texts = [f"{request.method} {request.subject}:{request.port}{p}" for p in path_readings(request.path)]
    elif action.capability == "aws":
        # S3 takes `..` in a key literally, but compatible servers may not.
        keys = dict.fromkeys((action.path, without_dot_segments("/" + action.path)[1:]))
        call = action.subject + WORD_BREAK + action.region
        texts = [f"{call}{WORD_BREAK}s3://{key}" if key else call for key in keys]
    elif action.capability == "mcp":
        names = [(name,) for name in (action.subject, *action.words)]
        return Target(action, names, names[:1])
    elif action.words:
        program, *arguments = action.words
        spellings = (program, program.rpartition("/")[2])
        uses = [(WORD_BREAK.join((action.subject, spelling, *arguments)),) for spelling in spellings]
        # Injection hands over the value, so a pin or an approval permits it and a rule never does.
        return Target(action, uses, [] if action.injected else uses[:1])
    readings = [(text,) for text in texts]
    return Target(action, readings, readings)


def restrictions(action: Action, readings: Sequence[Reading], layers: Sequence[RuleSet]) -> list[Hit]:
    return [
        hit
        for capability in (action.capability, *_ALSO_RESTRICTED_BY.get(action.capability, ()))
        for layer in layers
        for reading in readings
        for hit in layer.hits(capability, reading, restricting=True)
        if action.recursive or not hit.rule.recursive
    ]


def apply_rules(target: Target, layers: Sequence[RuleSet]) -> Decision | None:
    """Deny, then ask, then allow. None when no rule decides."""
    action = target.action
    restricting = restrictions(action, target.possible, layers)
    if denies := [hit for hit in restricting if hit.rule.effect == "deny"]:
        return by_rules(action, denies)
    allows = [_permissions(target, reading, layers) for reading in target.required]
    if action.route_depths:
        wider = _wider_than_route(target, layers)
        restricting, *allows = ([hit for hit in hits if hit not in wider] for hits in (restricting, *allows))
    asked = {hit.pattern for hit in restricting}
    answered = (asked <= {pattern for hit in hits for pattern in hit.rule.despite} for hits in allows)
    if allows and all(allows) and all(answered):
        return by_rules(action, allows[0])
    return by_rules(action, restricting) if restricting else None


def _wider_than_route(target: Target, layers: Sequence[RuleSet]) -> set[Hit]:
    """These were written with no thought of a route that yields a credential, so they do not open it."""

    def matching(text: str) -> list[Hit]:
        return restrictions(target.action, [(text,)], layers) + _permissions(target, (text,), layers)

    wider: set[Hit] = set()
    for (text,), depth in zip(target.possible, target.action.route_depths, strict=False):
        if depth:
            segments = text.rstrip("/").split("/")
            parent = "/".join(segments[:depth])
            sibling = f"{parent}/\1{'/'.join(segments[depth:])}"  # for a wildcard that runs into the route
            wider.update(*map(matching, (parent, parent + _ANY_DESCENDANT, sibling)))
            if len(segments) == depth + 1:  # `/keys/*` matches `/keys` too, but speaks of what is below it.
                wider.update(hit for hit in matching(text) if hit.pattern.endswith("/*"))
    return wider


def _permissions(target: Target, reading: Reading, layers: Sequence[RuleSet]) -> list[Hit]:
    return [
        hit
        for layer in layers
        for hit in layer.hits(target.action.capability, reading, restricting=False)
        if hit.literal or not target.needs_literal
        if not (target.action.recursive and hit.rule.exclude)  # the tree may hold what is excluded
    ]
