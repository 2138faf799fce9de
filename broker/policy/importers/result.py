"""What an import yields."""

from dataclasses import dataclass, field
from typing import Any

from broker.policy.actions import Effect
from broker.policy.matcher import BadPattern
from broker.policy.patterns import compile_pattern
from broker.policy.rules import Rule
from broker.policy.text import printable


@dataclass
class Imported:
    rules: list[Rule] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each says what was left out, and why

    def add(self, source: str, rule: Rule) -> None:
        try:
            list(rule.matchers())
            for exclusion in rule.exclude:
                compile_pattern(rule.capability, exclusion, not rule.restricts)
        except BadPattern as error:
            self.skip(source, str(error), rule.effect)
        else:
            self.rules.append(rule)

    def skip(self, source: str, why: str, effect: Effect = "allow") -> None:
        warning = "" if effect == "allow" else "; what it restricted may now be allowed"
        self.skipped.append(printable(f"{source}: {why}{warning}"))


def strings(value: Any) -> list[str]:
    """Guards against reading a lone string as a list of one-letter patterns."""
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise TypeError("expected a list of strings")
    return value
