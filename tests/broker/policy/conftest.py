import os
from dataclasses import replace

import pytest

from broker.policy.actions import Action
from broker.policy.context import Context, Policy
from broker.policy.engine import decide
from broker.policy.settings import DEFAULT_TEXT, parse


class RealFiles:
    resolve = staticmethod(os.path.realpath)
    exists = staticmethod(os.path.lexists)

    def entries(self, directory):
        return sorted(os.listdir(directory)) if os.path.isdir(directory) else None


class Machine:
    """A home with a workspace and fb's state in it, and the settings to decide by."""

    def __init__(self, root):
        self.root, self.home, self.app = root, root / "home", root / "home/app"
        self.create("src/main.py", "~/.state/fb/vault.db")
        self.context = Context(
            str(self.app), (str(self.app),), str(self.home), RealFiles(), (str(self.home / ".state/fb"),)
        )
        self.use(DEFAULT_TEXT)

    def create(self, *paths):
        for path in paths:
            file = self.home / path[2:] if path.startswith("~/") else self.app / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()

    def use(self, text):
        self.policy = Policy.of(parse(text))

    def use_rules(self, *rules):
        self.use("rules:\n" + "".join(f"- {{{rule}}}\n" for rule in rules))

    def decide(self, action, **context):
        action = Action.shell(action) if isinstance(action, str) else action
        return decide(action, self.policy, replace(self.context, **context))

    def effect(self, action, **context):
        decision = self.decide(action, **context)
        assert "could not be checked" not in decision.reason
        return decision.effect


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())
