"""What a person chooses for a thread. No I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from broker.errors import BrokerError
from broker.hosts import parse_authority
from broker.policy.actions import Capability
from broker.policy.tools import tool_named

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MAX_ITEMS = 24  # of one option; each port costs a descriptor in one message


@dataclass(frozen=True)
class Options:
    folders: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    publish: tuple[int, ...] = ()
    reach: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    trust_tools: tuple[Capability, ...] = ()
    trust_all: bool = False
    strict: bool = False

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Options":
        frozen: dict[str, Any] = {
            name: tuple(item) if isinstance(item, list) else item for name, item in fields.items()
        }
        return cls(**frozen)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def reachable(self) -> frozenset[tuple[str, int]]:
        return frozenset(map(_host_and_port, self.reach))

    def updated(self, given: Mapping[str, Sequence[str]]) -> "Options":
        """Each option that is given replaces what was remembered for it. Folders are already real paths."""
        changes: dict[str, Any] = {}
        for option, values in given.items():
            if option in _LISTS:
                field, read = _LISTS[option]
                items = values if field in ("folders", "reads") else ",".join(values).split(",")
                changes[field] = tuple(dict.fromkeys(read(item) for item in items if item))
                if len(changes[field]) > _MAX_ITEMS:
                    raise BrokerError(f"{option} can be given at most {_MAX_ITEMS} times")
            elif option == "--net":
                if values[-1] not in ("open", "strict"):
                    raise BrokerError("--net is open or strict")
                changes["strict"] = values[-1] == "strict"
            elif option == "--trust-all":
                changes["trust_all"] = True
        if "--trust-tools" in given and "--trust-all" not in given:
            changes["trust_all"] = False
        return replace(self, **changes)


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise BrokerError(f"--publish needs a port number, and {text!r} is none")
    return int(text)


def _host_and_port(text: str) -> tuple[str, int]:
    origin = parse_authority("https", text)
    if origin is None or not re.search(":[0-9]+$", text):
        raise BrokerError(f"--reach needs HOST:PORT, and {text!r} is not that")
    return origin.host, origin.port


def _reach(text: str) -> str:
    _host_and_port(text)
    return text.lower()


def _variable(text: str) -> str:
    if not _VARIABLE.fullmatch(text):
        raise BrokerError("--env takes the name of a variable to pass in, without a value")
    return text


def _tool(text: str) -> Capability:
    try:
        return tool_named(text)
    except ValueError as error:
        raise BrokerError(str(error)) from None


_LISTS: dict[str, Any] = {
    "--folder": ("folders", str),
    "--read": ("reads", str),
    "--secret": ("secrets", str),
    "--publish": ("publish", _port),
    "--reach": ("reach", _reach),
    "--env": ("variables", _variable),
    "--trust-tools": ("trust_tools", _tool),
}
