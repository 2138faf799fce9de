"""The rules and switches. Every change is an edit of one text, and makes a new version."""

import asyncio
import difflib
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.errors import BrokerError
from broker.permissions import rulebook
from broker.permissions.changes import change_rules
from broker.policy import editing, project, tools
from broker.policy.actions import EFFECTS, FILE_TOOLS, Capability, Effect
from broker.policy.examples import check_examples
from broker.policy.importers import import_rules
from broker.policy.matcher import BadPattern
from broker.policy.rules import Hit, Rule
from broker.policy.settings import SWITCH_NAMES, parse

reading = APIRouter(prefix="/policy")
proven = APIRouter(prefix="/policy")


class NewText(BaseModel):
    text: str
    based_on: int


class OneRule(BaseModel):
    effect: Effect
    capability: Capability
    pattern: str
    regex: bool = False
    reason: str = ""


class Switch(BaseModel):
    name: str
    on: bool


class Trust(BaseModel):
    change: Literal["trust", "untrust", "trust-all", "reset"]
    tools: list[str] = []


class RuleFile(BaseModel):
    path: str
    text: str


@reading.get("")
async def show(broker: TheBroker) -> dict[str, Any]:
    return broker.services().gate.rulebook.to_json()


@reading.get("/history")
def history(broker: TheBroker, limit: int = 20) -> list[dict[str, Any]]:
    versions = rulebook.versions(broker.documents)[-limit - 1 :]
    for before, after in pairwise(versions):
        lines = difflib.unified_diff(
            before["text"].splitlines(), after["text"].splitlines(), lineterm="", n=1
        )
        after["diff"] = list(lines)[2:]
    return [{name: item for name, item in one.items() if name != "text"} for one in versions[-limit:]]


@reading.get("/test")
async def run_examples(broker: TheBroker, cwd: str) -> list[dict[str, Any]]:
    services = broker.services()
    context = services.bare_caller({}, cwd).context
    results = await asyncio.to_thread(check_examples, services.gate.rulebook.settings, context)
    return [{"line": one.rule.line, "example": one.example, "problem": one.problem} for one in results]


async def _change(broker: Broker, summary: str, edit: Callable[[str], str]) -> dict[str, Any]:
    before = broker.services().gate.rulebook.version
    after = (await change_rules(broker, summary[:200], edit)).version
    return {"version": after, "changed": after != before}


@proven.post("/text")
async def replace_text(broker: TheBroker, new: NewText) -> dict[str, Any]:
    def edit(_text: str) -> str:
        if broker.services().gate.rulebook.version != new.based_on:
            raise BrokerError("the rules changed while you were editing them")
        if not new.text.strip():  # More often a failed save than a wish to drop every deny.
            raise BrokerError("the text is empty; to have no rules at all, write `rules: []`")
        return new.text

    return await _change(broker, "edit", edit)


@proven.post("/add")
async def add_rule(broker: TheBroker, new: OneRule) -> dict[str, Any]:
    match, regex = ((), (new.pattern,)) if new.regex else ((new.pattern,), ())
    rule = Rule(new.effect, new.capability, match, regex, reason=new.reason)
    try:
        list(rule.matchers())
    except BadPattern as error:
        raise BrokerError(f"bad pattern {new.pattern[:80]!r}: {error}") from None
    result = await _change(
        broker, f"add a rule: {new.effect} {new.capability}", lambda text: editing.add_rules(text, [rule])
    )
    return result | {"beaten_by": sorted({str(hit) for hit in _stronger_rules(broker, rule)})}


def _stronger_rules(broker: Broker, rule: Rule) -> list[Hit]:
    """Those that match the new pattern itself, read as an action: the common surprise, not every overlap."""
    names = rule.match
    if rule.capability in FILE_TOOLS:
        names += tuple(f"/{pattern}" for pattern in rule.match if pattern[0] not in "/~$")
    hits = broker.services().gate.rulebook.settings.rules.hits(rule.capability, names, restricting=True)
    stronger = EFFECTS[: EFFECTS.index(rule.effect)]
    return [hit for hit in hits if hit.rule.effect in stronger and not hit.rule.recursive]


@proven.post("/remove")
async def remove_rule(broker: TheBroker, old: OneRule) -> dict[str, Any]:
    summary = f"remove a rule: {old.effect} {old.capability}"
    return await _change(
        broker, summary, lambda text: editing.remove_pattern(text, old.effect, old.capability, old.pattern)
    )


@proven.post("/switch")
async def switch(broker: TheBroker, new: Switch) -> dict[str, Any]:
    if new.name not in SWITCH_NAMES:
        raise BrokerError(f"there is no switch {new.name!r}; the switches are {', '.join(SWITCH_NAMES)}")

    def edit(text: str) -> str:
        if new.name == "all-commands" and new.on and not parse(text).switches.safe_commands:
            raise BrokerError("all-commands needs safe-commands; turn that on first")
        if new.name == "safe-commands" and not new.on:
            text = editing.set_switch(text, "all-commands", False)
        return editing.set_switch(text, new.name, new.on)

    return await _change(broker, f"{new.name} {'on' if new.on else 'off'}", edit)


@proven.post("/tools")
async def trust(broker: TheBroker, wanted: Trust) -> dict[str, Any]:
    def edit(text: str) -> str:
        if wanted.change in ("trust-all", "reset"):
            return tools.reset(text) if wanted.change == "reset" else tools.trust_all(text)
        step = tools.trust if wanted.change == "trust" else tools.untrust
        return reduce(step, map(tools.tool_named, wanted.tools), text)

    return await _change(broker, " ".join([wanted.change, *wanted.tools]), edit)


@proven.post("/import")
async def import_file(broker: TheBroker, file: RuleFile) -> dict[str, Any]:
    def edit(text: str) -> str:
        return editing.add_rules(text, import_rules(file.path, file.text, broker.services().user_home).rules)

    return await _change(broker, f"import {file.path}", edit)


@proven.post("/adopt-project")
async def adopt_project(broker: TheBroker, file: RuleFile) -> dict[str, Any]:
    return await _change(broker, f"adopt {file.path}", lambda text: project.adopt(text, file.text))
