"""The project rules that a device sends along. Compiled, they stay cached, so they are rationed."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import re2

from broker.errors import Refusal
from broker.policy.matcher import BadPattern
from broker.policy.rules import Rule, RuleSet

MAX_PATTERNS_AN_HOUR = 1000
_MAX_REGEX_BYTES = 64 << 10  # once compiled; a few characters can otherwise take megabytes


class Ration:
    """How many different patterns each device has had compiled."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[int]] = defaultdict(set)
        self._hour = 0

    def spend(self, device: str, rules: Sequence[Rule], now: float) -> None:
        if self._hour != (hour := int(now // 3600)):
            self._seen, self._hour = defaultdict(set), hour
        brought = {
            hash((rule.capability, pattern))
            for rule in rules
            for pattern in (*rule.match, *rule.regex, *rule.exclude)
        }
        if len(brought | self._seen[device]) > MAX_PATTERNS_AN_HOUR:
            raise Refusal(
                f"a device's project rules are limited to {MAX_PATTERNS_AN_HOUR:,} patterns an hour"
            )
        self._seen[device] |= brought


@lru_cache(maxsize=256)
def compiled(rules: tuple[Rule, ...]) -> RuleSet:
    """The denies and asks among them."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, _MAX_REGEX_BYTES
    try:
        for regex in (regex for rule in rules for regex in rule.regex):
            re2.compile(regex, options)
        return RuleSet(rule for rule in rules if rule.restricts)
    except (BadPattern, re2.error) as error:
        raise Refusal(f"a project rule on this device is malformed or too large: {error}") from None
