"""The narrowest rules that would end a family's prompts, and what else they would permit."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from broker.policy.actions import FILE_TOOLS
from broker.policy.decision import Decision
from broker.policy.matcher import BadPattern
from broker.policy.report import paths
from broker.policy.report.commands import LOW_RISK, command_rules
from broker.policy.report.families import Family, Member
from broker.policy.report.history import Place, outcomes
from broker.policy.report.intent import Risk
from broker.policy.report.replay import Replay
from broker.policy.rules import Rule
from broker.policy.tiers import scope_tiers

MIN_APPROVED = 5
MIN_RATE = 0.9

# The tiers that may be proposed; of those on offer, the widest.
_TIERS = {
    "browser": ["this host"],
    "mcp": ["this tool"],
    "aws": ["this call", "this operation on this bucket"],
}
_CAUTIONS = {
    "read": "Agents can read every file in {}, now and later, unless a rule restricts it.",
    "write": "Agents can write any file in {} that is not hidden, including code that you later run.",
    "notebook": "Agents can change any notebook in {}. Its cells have your access when you run them.",
    "browser": "Agents can open any page of this host. A page can carry instructions in, and a URL data out.",
    "mcp": "Agents can call this tool with any arguments. fb knows only its name, not what it does.",
    "aws": "Agents can make this call with any parameters and any lent key. A write can replace data.",
    "http": "It covers every path below this one, with any query and body. A * can span several steps.",
}


class Proposal(NamedTuple):
    rules: tuple[Rule, ...]
    caution: str
    notes: tuple[str, ...] = ()


class HeldBack(NamedTuple):
    label: str
    because: str


def propose(family: Family, bare: Replay) -> Proposal | HeldBack:
    if family.risk is not Risk.LOW:
        return HeldBack(family.risk.label, family.risk.value)
    if family.approved < MIN_RATE * family.count:
        return HeldBack("mixed", f"fewer than {MIN_RATE:.0%} of its prompts were approved")
    if family.approved < MIN_APPROVED:
        return HeldBack("rare", f"it was approved fewer than {MIN_APPROVED} times")
    approved = [member for member in family.members if outcomes([member.case])["approved"]]
    try:
        draft = _draft(family, approved, bare)
        if family.scope == paths.SHARED_TEMP:
            return draft  # for a folder that nothing has used yet
        used, missed, compound = _try_out(draft.rules, approved, bare)
    except BadPattern:
        used = set()
    if not used:
        return HeldBack("no safe rule", "no narrow rule covers the way that it was used")
    rules = tuple(rule for rule in draft.rules if rule in used)
    overridden = ", ".join(sorted({f"`{pattern}`" for rule in rules for pattern in rule.despite}))
    caution = draft.caution + (
        f" It is an exception to the rule that asks about {overridden}." * bool(overridden)
    )
    return Proposal(rules, caution, _notes(missed, compound))


def _draft(family: Family, approved: list[Member], bare: Replay) -> Proposal:
    capability = family.capability
    if capability == "shell":
        return Proposal(tuple(command_rules(family.scope)), LOW_RISK[family.scope]["caution"])
    parts = [(part, member.case.place) for member in approved for part in member.parts]
    if capability in FILE_TOOLS:
        folder = paths.folder_for(family.scope, [(part.action, bare.setting(at)[1]) for part, at in parts])
        return _folder_draft(family, folder)
    despite = tuple(sorted({hit.pattern for part, _ in parts for hit in part.hits}))
    if capability == "http":  # No tier has a pattern with the numbers folded.
        rules = [Rule("allow", capability, (family.scope,))]
    else:
        samples = {part.action.region: (part, place) for part, place in parts}
        rules = [rule for sample in samples.values() for rule in _tier_rules(*sample, bare)]
    return Proposal(tuple(replace(rule, despite=despite) for rule in rules), _CAUTIONS[capability])


def _folder_draft(family: Family, folder: str) -> Proposal:
    rules = (paths.folder_rule(family.capability, folder),)
    caution = _CAUTIONS[family.capability].format("any workspace" if folder == "." else folder)
    if family.scope != paths.SHARED_TEMP:
        return Proposal(rules, caution)
    note = (
        "Other programs keep their files in the shared temp folder, so this rule names a folder of the "
        f"agent's own. It saves prompts once you tell the agent to use {folder}."
    )
    return Proposal(tuple(dict.fromkeys((*rules, paths.folder_rule("read", folder)))), caution, (note,))


def _tier_rules(part: Decision, place: Place, bare: Replay) -> tuple[Rule, ...]:
    tiers = scope_tiers(part, *bare.setting(place))
    fitting = [tier.rules for tier in tiers if tier.label in _TIERS[part.action.capability]]
    return fitting[-1] if fitting else ()


def _try_out(
    rules: tuple[Rule, ...], members: list[Member], bare: Replay
) -> tuple[set[Rule], int, Counter[str]]:
    """The rules that ever apply, how many prompts none covers, and the other parts of those covered."""
    trial = bare.adding(rules)
    used: set[Rule] = set()
    missed = 0
    compound: Counter[str] = Counter()
    for case, own, others in members:
        actions = {part.action for part in own}
        parts = [part for part in trial.parts(case.action, case.place) if part.action in actions]
        if any(part.effect != "allow" for part in parts):
            missed += len(case.prompts)
            continue
        used.update(hit.rule for part in parts for hit in part.hits)
        if others:
            compound[", ".join(others)] += len(case.prompts)
    return used, missed, compound


def _notes(missed: int, compound: Counter[str]) -> tuple[str, ...]:
    notes = []
    if compound:
        rest = "; ".join(others for others, _ in compound.most_common(3))
        notes.append(
            f"In {compound.total():,} of its prompts it covers only the safe part of a compound command. "
            f"The rest needs an answer or a rule of its own: {rest}."
        )
    if missed:
        notes.append(f"It leaves out {missed:,} of its prompts, which differ in options, spelling or place.")
    return tuple(notes)
