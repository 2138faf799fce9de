"""Deciding on the event loop, for the many tool calls that are over sooner than a hop to a thread."""

from dataclasses import replace

from broker.policy.actions import Action
from broker.policy.context import Context, Policy, is_within
from broker.policy.decision import Decision
from broker.policy.engine import decide

_MAX_TEXT = 300


def at_a_glance(action: Action, policy: Policy, context: Context) -> Decision | None:
    """None if deciding takes a long text, a folder's listing or a path that may be on a slow mount."""
    if len(action.subject) > _MAX_TEXT:
        return None
    files = _NearbyFiles(context)
    decision = decide(action, policy, replace(context, files=files))
    return None if files.fell_short else decision


class _NearbyFiles:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._resolved: dict[str, str] = {}
        self.fell_short = False

    def resolve(self, path: str) -> str:
        if path not in self._resolved:
            self._resolved[path] = self._context.files.resolve(path) if self._reaches(path) else path
        return self._resolved[path]

    def exists(self, path: str) -> bool:
        return self._reaches(path) and self._context.files.exists(path)

    def entries(self, directory: str) -> None:
        self.fell_short = True

    def _reaches(self, path: str) -> bool:
        context = self._context
        is_known = path in ("/", "/dev/null", context.home, *context.protected)
        folder, _, name = path.rpartition("/")
        is_known |= name in ("HEAD", ".git") and any(is_within(top, folder) for top in context.workspace)
        if not is_known and (".." in path or not any(is_within(path, top) for top in context.workspace)):
            self.fell_short = True
        return not self.fell_short
