"""YAML as a tree of text that remembers where each node was written."""

from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

MAX_DEPTH = 16

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class SettingsError(ValueError):
    def __init__(self, *problems: tuple[int, str]) -> None:
        super().__init__("\n".join(f"line {line}: {message}" for line, message in problems))
        self.problems = problems


@dataclass(slots=True)
class Node:
    kind: Literal["text", "list", "mapping"]
    line: int
    column: int
    start: int  # offsets into the text; a block ends with its last child
    end: int
    text: str = ""
    flow: bool = False
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values alternate

    @property
    def is_blank(self) -> bool:
        return self.kind == "text" and self.start == self.end

    def error(self, message: str) -> SettingsError:
        return SettingsError((self.line, message))

    def fields(self, known: tuple[str, ...] | None = None) -> dict[str, "Node"]:
        if self.kind != "mapping" and not self.is_blank:
            raise self.error("expected `key: value` pairs")
        found: dict[str, Node] = {}
        for key, value in zip(self.children[::2], self.children[1::2], strict=True):
            name = key.string()
            if name in found:
                raise key.error(f"duplicate key {name!r}")
            if known and name not in known:
                raise key.error(f"unknown key {name!r}; expected one of {', '.join(known)}")
            found[name] = value
        return found

    def items(self) -> list["Node"]:
        """A single value counts as a list of one."""
        return self.children if self.kind == "list" or self.is_blank else [self]

    def string(self) -> str:
        if self.kind != "text":
            raise self.error("expected text; put quotes around it")
        return self.text

    def boolean(self) -> bool:
        value = yaml.SafeLoader.bool_values.get(self.string().lower())
        if value is None:
            raise self.error("expected true or false")
        return value


def read_tree(text: str) -> Node:
    """Offsets count from after any byte-order mark. Raises SettingsError.

    The tree is built from parser events, so no alias is ever expanded and nesting cannot exhaust the stack.
    """
    text = text.removeprefix("\ufeff")
    documents = Node("list", 1, 0, 0, 0)
    open_nodes = [documents]
    try:
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.NodeEvent):
                node = _node(event)
                open_nodes[-1].children.append(node)
                if node.kind != "text":
                    open_nodes.append(node)
                if len(open_nodes) > MAX_DEPTH:
                    raise node.error("nested too deeply")
            elif isinstance(event, yaml.CollectionEndEvent):
                node = open_nodes.pop()
                node.end = event.end_mark.index if node.flow and event.end_mark else node.children[-1].end
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; a pattern that starts with * needs quotes" if "alias" in (error.context or "") else ""
        if error.problem_mark and text[error.problem_mark.index :].startswith("\t"):
            hint = "; indent with spaces, not tabs"
        raise SettingsError((line, f"not valid YAML: {error.problem}{hint}")) from None
    except (yaml.YAMLError, UnicodeError):
        stray = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, stray.start() if stray else 0) + 1
        raise SettingsError((line, "not valid YAML: it holds a control character")) from None
    if len(documents.children) > 1:
        raise documents.children[1].error("only one YAML document is allowed")
    return documents.children[0] if documents.children else Node("text", 1, 0, 0, 0)


def _node(event: Any) -> Node:
    mark = event.start_mark
    node = Node("text", mark.line + 1, mark.column, mark.index, event.end_mark.index)
    if event.anchor or event.tag:
        raise node.error("aliases, anchors and tags are not allowed; quote text that starts with *, & or !")
    if isinstance(event, yaml.ScalarEvent):
        node.text = event.value
    else:
        node.kind = "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"
        node.flow = bool(event.flow_style)
    return node
