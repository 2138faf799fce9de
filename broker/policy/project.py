"""A project's own rules. An agent can write that file, so it only narrows until an admin adopts it."""

from broker.policy.editing import add_rules
from broker.policy.rules import RuleSet
from broker.policy.settings import parse

PROJECT_FILE = ".fb/policy.yaml"


def narrowing(project_text: str) -> RuleSet:
    """The deny and ask rules, as a layer. Raises SettingsError."""
    return RuleSet(rule for rule in parse(project_text).rules.rules if rule.restricts)


def adopt(text: str, project_text: str) -> str:
    """Copy every rule into the settings, where it holds for all projects. Switches are never copied."""
    return add_rules(text, parse(project_text).rules.rules)
