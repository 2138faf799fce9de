"""Rules, and sets of them that answer in about the same time whatever their size."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from broker.policy.actions import FILE_TOOLS, Capability, Effect
from broker.policy.matcher import Index, Matcher
from broker.policy.patterns import EVERYTHING, SUBJECT_MATCHERS, compile_pattern, fixed_root

# One way to understand an action, under each of its names: /home/me/app/x is also ~/app/x and ./x.
Reading = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Rule:
    effect: Effect
    capability: Capability
    match: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # Patterns of the ask rules that this allow answers. Naming them keeps an approval of `git *`,
    # given for `git commit`, from silencing the question about `git push`.
    despite: tuple[str, ...] = ()
    recursive: bool = False  # applies only to accesses of a whole tree
    reason: str = ""
    examples: tuple[str, ...] = ()
    counterexamples: tuple[str, ...] = ()
    line: int = field(default=0, compare=False)

    @property
    def restricts(self) -> bool:
        return self.effect != "allow"

    def matchers(self) -> Iterator[tuple[str, Matcher]]:
        """Raises BadPattern."""
        for is_regex, patterns in ((False, self.match), (True, self.regex)):
            for pattern in patterns:
                yield pattern, compile_pattern(self.capability, pattern, self.restricts, is_regex)

    def excludes(self, reading: Reading) -> bool:
        exclusions = (compile_pattern(self.capability, glob, not self.restricts) for glob in self.exclude)
        return any(exclusion.matches(name) for exclusion in exclusions for name in reading)


class Hit(NamedTuple):
    rule: Rule
    pattern: str
    literal: bool

    def __str__(self) -> str:
        return f"{self.rule.effect} {self.rule.capability} {self.pattern}"


class RuleSet:
    """Immutable and indexed when built, so build one when rules change, not for each decision."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(rules)
        entries: dict[tuple[Capability, bool], list[tuple[Matcher, Hit]]] = {}
        roots: set[str] = set()
        subjects: dict[str, set[Matcher]] = {capability: set() for capability in SUBJECT_MATCHERS}
        for rule in self.rules:
            entries.setdefault((rule.capability, rule.restricts), []).extend(
                (matcher, Hit(rule, pattern, matcher.literal)) for pattern, matcher in rule.matchers()
            )
            if rule.capability in FILE_TOOLS and rule.restricts:
                roots.update(map(fixed_root, rule.match))
            elif subject_matcher := SUBJECT_MATCHERS.get(rule.capability):
                subjects[rule.capability].update(
                    map(subject_matcher, (EVERYTHING,) if rule.regex else rule.match)
                )
        self._indexes = {key: Index(found) for key, found in entries.items()}
        self._roots = sorted(roots)
        named = {capability: Index([(one, None) for one in found]) for capability, found in subjects.items()}
        # The proxy asks this for every request.
        self.concerns = lru_cache(maxsize=4096)(
            lambda capability, name: bool(named[capability].matching(name))
        )

    @cached_property
    def denies(self) -> "RuleSet":
        """The layer that carries today's denies into a thread whose settings are frozen."""
        return RuleSet(rule for rule in self.rules if rule.effect == "deny")

    def hits(self, capability: Capability, reading: Reading, *, restricting: bool) -> list[Hit]:
        index = self._indexes.get((capability, restricting))
        if index is None:
            return []
        return [hit for name in reading for _, hit in index.matching(name) if not hit.rule.excludes(reading)]

    def restricted_roots(self, folder: str) -> Sequence[str]:
        """The paths below a folder at which deny and ask patterns start."""
        return self._roots[bisect_left(self._roots, folder + "/") : bisect_left(self._roots, folder + "0")]
