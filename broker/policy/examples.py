"""`fb policy test`: does each rule match its examples, and none of its counterexamples?"""

from typing import NamedTuple

from broker.policy.actions import Action
from broker.policy.context import Context, Policy
from broker.policy.engine import decide
from broker.policy.rules import Rule, RuleSet
from broker.policy.settings import Settings


class ExampleResult(NamedTuple):
    rule: Rule
    example: str
    problem: str | None


def check_examples(settings: Settings, context: Context) -> list[ExampleResult]:
    return [
        ExampleResult(rule, example, _problem(rule, example, expected, settings, context))
        for rule in settings.rules.rules
        for expected, examples in ((True, rule.examples), (False, rule.counterexamples))
        for example in examples
    ]


def _problem(rule: Rule, example: str, expected: bool, settings: Settings, context: Context) -> str | None:
    try:
        action = Action.from_text(rule.capability, example)
    except ValueError as error:
        return f"it cannot be read: {error}"
    alone = decide(action, Policy(settings.switches, (RuleSet([rule]),)), context)
    matched = any(part.hits for part in alone.parts or (alone,))
    if matched == expected:
        return None
    return "the rule matches it" if matched else "the rule does not match it"
