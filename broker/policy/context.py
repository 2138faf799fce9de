"""What a decision is made from, besides the action."""

from dataclasses import dataclass
from functools import cached_property

from broker.policy.actions import TOOLS, Capability
from broker.policy.files import FileView
from broker.policy.patterns import EVERYTHING, FB_STATE, HOME, WORKSPACE
from broker.policy.rules import Reading, Rule, RuleSet
from broker.policy.settings import Settings, Switches
from broker.policy.urls import normal_file_path


@dataclass(frozen=True, slots=True)
class Policy:
    """Layers are pooled: the strongest matching rule wins, whichever layer holds it."""

    switches: Switches
    layers: tuple[RuleSet, ...]

    @staticmethod
    def of(settings: Settings, *layers: RuleSet) -> "Policy":
        return Policy(settings.switches, (settings.rules, *layers))

    def adding(self, layer: RuleSet) -> "Policy":
        return Policy(self.switches, (*self.layers, layer))

    def without(self, *layers: RuleSet) -> "Policy":
        return Policy(self.switches, tuple(one for one in self.layers if one not in layers))


@dataclass(frozen=True)
class Context:
    cwd: str
    workspace: tuple[str, ...]
    home: str
    files: FileView
    protected: tuple[str, ...] = ()  # fb's home and key files: `$FB` in a pattern
    in_thread: bool = False
    lent: frozenset[str] = frozenset()
    trust_all: bool = False
    trusted_tools: frozenset[Capability] = frozenset()
    # The lock hides files that read rules deny, so a search through their folder is harmless.
    denied_files_hidden: bool = False

    @cached_property
    def trust_layer(self) -> RuleSet:
        return RuleSet(Rule("allow", tool, (EVERYTHING,)) for tool in TOOLS if tool in self.trusted_tools)

    @cached_property
    def anchors(self) -> tuple[tuple[str, str], ...]:
        """Each start of a path pattern, with a folder that it stands for (no final slash)."""
        named = {"": ("/",), HOME: (self.home,), WORKSPACE: self.workspace, FB_STATE: self.protected}
        pairs = (
            (anchor, spelling.rstrip("/"))
            for anchor, folders in named.items()
            for folder in folders
            for spelling in (normal_file_path(folder), self.files.resolve(folder))
        )
        return tuple(dict.fromkeys(pairs))

    def absolute(self, path: str) -> str:
        if path == HOME or path.startswith(HOME + "/"):
            return self.home + path[1:]
        return path if path.startswith("/") else f"{self.cwd.rstrip('/')}/{path}"

    def spellings(self, path: str) -> list[str]:
        """The path as written and, if that differs, where its symlinks lead."""
        path = self.absolute(path)
        return list(dict.fromkeys((normal_file_path(path), self.files.resolve(path))))

    def names(self, path: str) -> Reading:
        """A normal absolute path, written from each anchor that contains it."""
        return tuple(anchor + path[len(top) :] for anchor, top in self.anchors if is_within(path, top))

    def in_workspace(self, path: str) -> bool:
        return any(anchor == WORKSPACE and is_within(path, top) for anchor, top in self.anchors)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")
