"""Who asks for a decision, and from where."""

from dataclasses import dataclass
from typing import Any

from broker.permissions.rulebook import Rulebook
from broker.policy.context import Context, Policy
from broker.policy.rules import RuleSet


@dataclass(eq=False)
class ThreadRules:
    """A running thread keeps the settings that it started with, until it is reloaded."""

    name: str
    rulebook: Rulebook


@dataclass(eq=False)
class Caller:
    who: dict[str, Any]  # goes into each of its audit records
    context: Context
    narrowing: tuple[RuleSet, ...]  # from project files, or a thread's options
    thread: ThreadRules | None = None
    interactive: bool = True
    scope_elsewhere: str = ""  # set for a caller on another machine
    # The gate's own: the pooled rules, and which state of the gate they were pooled in.
    pooled: tuple[int, Policy] | None = None

    @property
    def scope(self) -> str:
        """How far an approval carries: the thread, or outside one the workspace."""
        if self.scope_elsewhere:
            return self.scope_elsewhere
        if self.thread:
            return thread_scope(self.thread.name)
        return self.context.workspace[0] if self.context.workspace else self.context.cwd


def caller_elsewhere(who: dict[str, Any], cwd: str, scope: str) -> Caller:
    """Nothing about its files can be decided here."""
    return Caller(who, Context(cwd, (), "/", _NoFiles()), (), scope_elsewhere=scope)


class _NoFiles:
    def resolve(self, path: str) -> str:
        return path

    def entries(self, directory: str) -> None:
        return None

    def exists(self, path: str) -> bool:
        return False


def thread_scope(name: str) -> str:
    return f"thread {name}"
