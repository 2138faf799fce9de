"""The things that can be decided."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from broker.policy.text import printable
from broker.policy.urls import normal_host, split_url

Effect = Literal["deny", "ask", "allow"]
Capability = Literal[
    "shell", "read", "write", "delete", "notebook", "browser", "mcp", "http", "aws", "secret"
]

EFFECTS: tuple[Effect, ...] = get_args(Effect)  # strongest first
CAPABILITIES: tuple[Capability, ...] = get_args(Capability)
FILE_TOOLS: tuple[Capability, ...] = ("read", "write", "delete", "notebook")
# The remaining capabilities concern credentials or the network, and cannot be trusted as tools.
TOOLS: tuple[Capability, ...] = ("shell", *FILE_TOOLS, "browser", "mcp")


class Action(NamedTuple):
    """Build one with a constructor below, so that equal requests give equal actions."""

    capability: Capability
    subject: str  # shell text, path, URL, server/tool, host, service:Operation or secret name
    method: str = ""  # empty for a tunnel
    port: int = 0
    path: str = ""  # an HTTP path as sent, or an S3 bucket/key
    default: Effect = "allow"  # for http, aws and injection: what holds when no rule matches
    region: str = ""
    words: tuple[str, ...] = ()  # a command that is already split, several paths, or an MCP tool's aliases
    recursive: bool = False
    injected: bool = False
    extensions: str = ""  # for a search: the only kinds of file that it opens, such as "py,pyi"
    # On a route that yields a credential: the path segment at which it starts in each reading, or 0.
    route_depths: tuple[int, ...] = ()

    @staticmethod
    def shell(text: str) -> "Action":
        return Action("shell", text)

    @staticmethod
    def command(argv: Sequence[str]) -> "Action":
        return Action("shell", shlex.join(argv), words=tuple(argv))

    @staticmethod
    def file(capability: Capability, path: str, *, recursive: bool = False, extensions: str = "") -> "Action":
        """A read, write, delete or notebook edit. `..` stays, since its meaning depends on symlinks."""
        return Action(capability, path, recursive=recursive, extensions=extensions)

    @staticmethod
    def search(folder: str, extensions: str) -> "Action":
        return Action("read", folder, recursive=True, extensions=extensions)

    @staticmethod
    def files(capability: Capability, paths: Sequence[str]) -> "Action":
        """The same access to several paths, as a patch makes it: one question covers them all."""
        unique = tuple(dict.fromkeys(paths))
        return Action(capability, ", ".join(unique), words=unique if len(unique) > 1 else ())

    @staticmethod
    def browser(url: str) -> "Action":
        """A page to fetch. A search has no URL: pass an empty one."""
        return Action("browser", url)

    @staticmethod
    def mcp(server: str, tool: str) -> "Action":
        return Action("mcp", f"{server}/{tool}")

    @staticmethod
    def http(method: str, host: str, port: int, target: str, default: Effect = "allow") -> "Action":
        """A request that the proxy can read. The query is dropped; see `urls.path_readings` for the path."""
        path = target.partition("?")[0]
        if path[:1] != "/":
            path = split_url(path)[2] if "://" in path else "/" + path
        return Action("http", normal_host(host), method.upper(), port, path, default)

    @staticmethod
    def connection(host: str, port: int, *, public: bool) -> "Action":
        """A thread's tunnel, whose methods and paths cannot be seen."""
        return Action("http", normal_host(host), "", port, "", "allow" if public else "ask")

    @staticmethod
    def aws(
        operation: str, region: str = "", bucket: str = "", key: str = "", default: Effect = "allow"
    ) -> "Action":
        path = f"{bucket}/{key}" if key else bucket
        return Action("aws", operation, path=path, default=default, region=region)

    @staticmethod
    def secret(name: str, program: str = "") -> "Action":
        return Action("secret", name, words=(program,) if program else ())

    @staticmethod
    def injection(name: str, argv: Sequence[str], *, pinned: bool) -> "Action":
        return Action("secret", name, default="allow" if pinned else "ask", words=tuple(argv), injected=True)

    @staticmethod
    def from_text(capability: Capability, text: str) -> "Action":
        """Read an action as a person writes one in an example. Raises ValueError."""
        first, _, rest = text.partition(" ")
        if capability in FILE_TOOLS:
            return Action.file(capability, text, recursive=text.endswith("/"))
        if capability == "http":
            host, port, path = split_url(rest or first)
            return Action.http(first if rest else "GET", host, port, path)
        if capability == "aws":
            region, _, resource = rest.partition("s3://")
            return Action.aws(first, region.strip(), resource)
        return Action.secret(first, rest) if capability == "secret" else Action(capability, text)

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Action":
        action = Action(**fields)
        return action._replace(words=tuple(action.words), route_depths=tuple(map(int, action.route_depths)))

    def to_json(self) -> dict[str, Any]:
        defaults = self._field_defaults
        return {name: value for name, value in self._asdict().items() if value != defaults.get(name)}

    def describe(self) -> str:
        """One line for a person, safe to print though an agent chose the text."""
        return printable(self._phrase())

    def _phrase(self) -> str:
        match self.capability:
            case "http":
                return f"{self.method or 'connect to'} {self.subject}:{self.port}{self.path}"
            case "aws":
                where = f" in {self.region}" if self.region else ""
                return f"call {self.subject}{where}" + (f" on s3://{self.path}" if self.path else "")
            case "secret" if self.injected:
                return f"give the value of {self.subject} to {shlex.join(self.words)}"
            case "secret":
                return f"use {self.subject}" + (f" with {shlex.join(self.words)}" if self.words else "")
            case "browser" if not self.subject:
                return "search the web"
        verbs = {"shell": "run", "notebook": "edit notebook", "browser": "open", "mcp": "call MCP tool"}
        below = f"the {self.extensions} files" if self.extensions else "everything"
        scope = f" and {below} in it" if self.recursive else ""
        return f"{verbs.get(self.capability, self.capability)} {self.subject}{scope}"
