"""Settings, and the YAML text that they are stored and edited as."""

import pkgutil
from dataclasses import dataclass, fields
from typing import Any

from broker.policy.actions import CAPABILITIES, EFFECTS, FILE_TOOLS
from broker.policy.matcher import BadPattern
from broker.policy.patterns import compile_pattern
from broker.policy.rules import Rule, RuleSet
from broker.policy.yaml_tree import Node, SettingsError, read_tree

DEFAULT_TEXT = (pkgutil.get_data("broker.policy", "defaults.yaml") or b"").decode()


@dataclass(frozen=True, slots=True)
class Switches:
    safe_commands: bool = True
    all_commands: bool = False
    delete_files: bool = False
    notebooks: bool = False
    browser: bool = True
    mcp: bool = True
    notifications: bool = True
    trust_all: bool = False


@dataclass(frozen=True, slots=True)
class Settings:
    switches: Switches
    rules: RuleSet


SWITCH_NAMES = tuple(switch.name.replace("_", "-") for switch in fields(Switches))
_LIST_KEYS = ("match", "regex", "exclude", "despite", "examples", "counterexamples")
_RULE_KEYS = (*EFFECTS, *_LIST_KEYS, "recursive", "reason")


def parse(text: str) -> Settings:
    """Raises SettingsError, which names the line of every faulty rule."""
    sections = read_tree(text).fields(("switches", "rules"))
    switches = _read_switches(sections["switches"]) if "switches" in sections else Switches()
    rules: list[Rule] = []
    problems: list[tuple[int, str]] = []
    for node in rule_nodes(sections):
        try:
            rules.append(read_rule(node))
        except SettingsError as error:
            problems += error.problems
    if problems:
        raise SettingsError(*problems)
    return Settings(switches, RuleSet(rules))


def rule_nodes(sections: dict[str, Node]) -> list[Node]:
    node = sections.get("rules")
    if node and node.kind != "list" and not node.is_blank:
        raise node.error("rules must be a list, each starting with `- `")
    return node.children if node else []


def _read_switches(node: Node) -> Switches:
    values = node.fields(SWITCH_NAMES)
    switches = Switches(**{name.replace("-", "_"): value.boolean() for name, value in values.items()})
    if switches.all_commands and not switches.safe_commands:
        raise values["all-commands"].error("all-commands needs safe-commands")
    return switches


def read_rule(node: Node) -> Rule:
    values = node.fields(_RULE_KEYS)
    effects = [effect for effect in EFFECTS if effect in values]
    if len(effects) != 1:
        raise node.error("a rule needs exactly one of deny, ask and allow")
    named = values[effects[0]]
    capability = next((known for known in CAPABILITIES if known == named.string()), None)
    if capability is None:
        raise named.error(f"unknown capability {named.text!r}; expected one of {', '.join(CAPABILITIES)}")
    details: dict[str, Any] = {
        key: tuple(item.string() for item in values[key].items()) for key in _LIST_KEYS if key in values
    }
    if "reason" in values:
        details["reason"] = values["reason"].string().strip()
    if "recursive" in values:
        details["recursive"] = values["recursive"].boolean()
    rule = Rule(effects[0], capability, line=node.line, **details)
    _check_rule(rule, node, values)
    return rule


def _check_rule(rule: Rule, node: Node, values: dict[str, Node]) -> None:
    if not rule.match and not rule.regex:
        raise node.error('a rule needs match or regex; for everything, write match: "*"')
    if rule.despite and rule.restricts:
        raise values["despite"].error("despite is for allow rules")
    if rule.recursive and not (rule.restricts and rule.capability in FILE_TOOLS):
        raise values["recursive"].error("recursive is for deny and ask rules about files")
    for key in ("match", "regex", "exclude"):
        for item in values[key].items() if key in values else ():
            try:
                compile_pattern(rule.capability, item.text, rule.restricts, key == "regex")
            except BadPattern as error:
                raise item.error(f"bad pattern {item.text[:80]!r}: {error}") from None


def rule_fields(rule: Rule) -> dict[str, Any]:
    """The rule as it is written in the file; also fit for JSON."""
    written: dict[str, Any] = {rule.effect: rule.capability}
    for key in (*_LIST_KEYS, "recursive", "reason"):
        value = getattr(rule, key)
        if isinstance(value, tuple):
            value = value[0] if len(value) == 1 else list(value)
        if value:
            written[key] = value
    return written
