"""Whether a recursive access reaches a restricted path below the one that it names."""

from collections import deque
from collections.abc import Iterator, Sequence

from broker.policy.actions import Action
from broker.policy.context import Context, is_within
from broker.policy.decision import Decision, strictest
from broker.policy.rules import RuleSet
from broker.policy.targets import restrictions

MAX_ENTRIES = 10_000  # for one decision, however many trees it names
# Large and written by tools. A rule that names a path inside one still holds.
UNSEARCHED = frozenset({".git", ".venv", "__pycache__", "node_modules", "target", "venv"})


class TreeSearch:
    def __init__(self, layers: Sequence[RuleSet], context: Context) -> None:
        self._layers = layers
        self._context = context
        self._entries_left = MAX_ENTRIES

    def objection(self, action: Action, spellings: Sequence[str]) -> Decision | None:
        if action.capability == "read" and self._context.denied_files_hidden:
            return None
        found = []
        for path in self._paths_below(action, spellings):
            self._entries_left -= 1
            if self._entries_left < 0:
                found.append(Decision("ask", action, "it covers too many files to check against the rules"))
                break
            if decision := self._reaching(action, path):
                found.append(decision)
                if decision.effect == "deny" or decision.guards_credential:
                    break
        return strictest(found) if found else None

    def _reaching(self, action: Action, path: str) -> Decision | None:
        hits = restrictions(action, [self._context.names(path)], self._layers)
        if not hits:
            return None
        denies = tuple(hit for hit in hits if hit.rule.effect == "deny")
        if not self._context.files.exists(path):
            creates = action.capability == "write"
            return Decision("ask", action, f"it could create {path}", tuple(hits)) if creates else None
        if denies and action.capability == "delete":
            return Decision("deny", action, f"it would delete {path}", denies)
        # A search or copy may skip the file (`grep --include`), which a person can tell and fb cannot.
        narrower = "; name a subfolder, or kinds of file such as *.py" if action.capability == "read" else ""
        return Decision(
            "ask", action, f"it may reach {path}{narrower}", denies or tuple(hits), (), bool(denies)
        )

    def _paths_below(self, action: Action, spellings: Sequence[str]) -> Iterator[str]:
        for folder in spellings:
            yield from self._named_by_rules(folder.rstrip("/"))
        yield from self._on_disk(spellings[-1], action)

    def _named_by_rules(self, folder: str) -> Iterator[str]:
        """Found without a walk, so neither depth nor the size of the tree hides them."""
        for anchor, top in self._context.anchors:
            if is_within(folder, top):
                start = anchor + folder[len(top) :]
            elif is_within(top, folder):
                start = anchor
                yield top
            else:
                continue
            for layer in self._layers:
                yield from (top + root[len(anchor) :] for root in layer.restricted_roots(start))

    def _on_disk(self, top: str, action: Action) -> Iterator[str]:
        files = self._context.files
        endings = tuple(f".{extension}" for extension in action.extensions.lower().split(",") if extension)
        pending, seen = deque([top]), {top}
        while pending:
            folder = pending.popleft()
            for name in files.entries(folder) or ():
                path = f"{folder.rstrip('/')}/{name}"
                if endings and not name.lower().endswith(endings) and files.entries(path) is None:
                    continue
                yield path
                real = files.resolve(path)
                if real != path:
                    if action.capability == "delete":  # It removes the link, and does not follow it.
                        continue
                    yield real
                if name not in UNSEARCHED and real not in seen:
                    seen.add(real)
                    pending.append(real)
