"""Changes to the settings text that leave the rest of it, comments included, as the person wrote it.

Each function takes valid settings and returns valid settings, or raises SettingsError.
"""

import re
from collections.abc import Callable, Iterable
from textwrap import indent
from typing import Any

import yaml

from broker.policy.actions import Capability, Effect
from broker.policy.rules import Rule
from broker.policy.settings import parse, read_rule, rule_fields, rule_nodes
from broker.policy.yaml_tree import Node, read_tree

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def add_rules(text: str, rules: Iterable[Rule]) -> str:
    """Append the rules that the text does not have yet."""
    present = set(parse(text).rules.rules)
    new = [rule_fields(rule) for rule in dict.fromkeys(rules) if rule not in present]
    return _edited(text, lambda plain: _extend_section(plain, "rules", new)) if new else text


def remove_pattern(text: str, effect: Effect, capability: Capability, pattern: str) -> str:
    """Take a pattern out of every such rule, and drop a rule that has no other. Unchanged if none has it."""

    def remove(plain: str) -> str:
        sections = read_tree(plain).fields()
        for node in reversed(rule_nodes(sections)):
            rule = read_rule(node)
            patterns = {*rule.match, *rule.regex}
            if (rule.effect, rule.capability) != (effect, capability) or pattern not in patterns:
                continue
            if patterns == {pattern}:
                plain = _without_item(plain, sections["rules"], node)
                continue
            for value in reversed([v for key, v in node.fields().items() if key in ("match", "regex")]):
                for item in reversed([item for item in value.items() if item.text == pattern]):
                    plain = _without_item(plain, value, item)
        return plain

    return _edited(text, remove)


def set_switch(text: str, name: str, on: bool) -> str:
    def change(plain: str) -> str:
        section = read_tree(plain).fields().get("switches")
        if section and (value := section.fields().get(name)):
            return plain[: value.start] + str(on).lower() + plain[value.end :]
        return _extend_section(plain, "switches", {name: on})

    return _edited(text, change)


def _edited(text: str, change: Callable[[str], str]) -> str:
    """Apply a change to the text with plain line ends and no byte-order mark, then restore both."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    plain = text.removeprefix(mark).replace("\r\n", "\n")
    changed = change(plain if plain.endswith("\n") or not plain else plain + "\n")
    parse(changed)
    return mark + (changed.replace("\n", "\r\n") if "\r\n" in text else changed)


def _extend_section(text: str, name: str, entries: Any) -> str:
    root = read_tree(text)
    if root.is_blank:
        return text + _dump({name: entries})
    section = root.fields().get(name)
    if section is None:
        return _extend(text, root, {name: entries})
    if section.children or root.flow:
        return _extend(text, section, entries)
    text = text[: section.start].rstrip(" ") + text[section.end :]  # drops an empty `[]` or `{}`
    return _insert_lines(text, len(text[: section.start - 1].rstrip()), _dump(entries), root.column + 2)


def _extend(text: str, collection: Node, entries: Any) -> str:
    if not collection.flow:
        return _insert_lines(text, collection.end, _dump(entries), collection.column)
    at = collection.children[-1].end if collection.children else collection.start + 1
    separator = ", " if collection.children else ""
    return text[:at] + separator + _dump(entries, flow=True).strip()[1:-1] + text[at:]


def _insert_lines(text: str, after: int, lines: str, column: int) -> str:
    at = text.index("\n", after - 1) + 1
    return text[:at] + indent(lines, " " * column) + text[at:]


def _without_item(text: str, parent: Node, item: Node) -> str:
    if parent is item:
        return text[: item.start] + "[]" + text[item.end :]
    if parent.flow:
        return text[: item.start] + re.sub(r"\A\s*, *", "", text[item.end :])
    dash = [*re.finditer(r"^ *-(?=\s)", text[: item.start], re.MULTILINE)][-1]
    end = text.index("\n", item.end - 1) + 1
    return text[: dash.start()] + text[end:]


def _dump(value: Any, *, flow: bool = False) -> str:
    # ASCII only, so that no character of an agent's can disguise a rule in the editor.
    return str(yaml.dump(value, Dumper=_DUMPER, default_flow_style=flow, sort_keys=False, width=1 << 30))
