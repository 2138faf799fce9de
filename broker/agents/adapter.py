"""What every agent's adapter provides. Adapters do no I/O."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from broker.policy.actions import Action

Json = dict[str, Any]
Phase = Literal["before", "permission", "after", "other"]

# What `fb hook install` gives each agent. The hook gives up, and denies, a little earlier.
HOOK_TIMEOUT_SECONDS = 120

_PHASES: dict[str, Phase] = {
    "pretooluse": "before",
    "permissionrequest": "permission",
    "posttooluse": "after",
    "posttoolusefailure": "after",  # It ran, and failed.
}
_OUR_COMMAND = re.compile(r"(?:^|/)fb'? hook (?:claude|codex|kiro)\b")
PATH_FIELDS = ("file_path", "path", "filePath", "targetFile", "notebook_path")
_READ_FIELDS = (*PATH_FIELDS, "file_paths", "paths", "local_path", "scriptPath")


class ToolCall(NamedTuple):
    cwd: str
    actions: list[Action]
    # False where `actions` may not be all that the tool does. fb then restricts, but never vouches.
    understood: bool = True
    can_prompt: bool = False  # the agent would put an ask to its own user
    folder: str = ""  # where this one call runs, if not in `cwd`


class Reply(NamedTuple):
    output: Json | None = None
    block: str = ""  # sent as exit status 2 with this reason


class SettingsFile(NamedTuple):
    pattern: str  # a glob below the agent's folder; one without a wildcard is created if missing
    with_hooks: Callable[[Json, str], Json]
    without_hooks: Callable[[Json], Json]


class Adapter(NamedTuple):
    folder: str  # below the home
    folder_variable: str  # moves that folder
    read: Callable[[Json], ToolCall]
    reply: Callable[[Phase, Literal["allow", "ask", "deny"], str], Reply]
    settings_files: tuple[SettingsFile, ...]
    after_install: str = ""
    hook_options: tuple[str, ...] = ()  # what `fb hook install` puts after `fb hook AGENT`


def phase_of(payload: Json) -> Phase:
    return _PHASES.get(text(payload, "hook_event_name").lower(), "other")


def text(fields: Mapping[str, Any], name: str, default: str | None = None) -> str:
    found = fields.get(name)
    if found is None and default is not None:
        return default
    if not isinstance(found, str):
        raise ValueError(f"{name} is missing or is not text")
    return found


def mcp_call(name: str) -> Action:
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return Action.mcp(server, tool)


def guessed_actions(tool_input: Json) -> list[Action]:
    """For a tool that no adapter lists: its command runs, and its paths are at least read."""
    return [
        *(Action.file("read", path) for name in _READ_FIELDS for path in _texts(tool_input.get(name))),
        *(Action.file("write", folder) for folder in _texts(tool_input.get("out_dir"))),
        *(Action.shell(command) for command in _texts(tool_input.get("command"))),
    ]


def _texts(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def with_section(settings: Json, name: str, section: Json) -> Json:
    """A section that was emptied goes. One that was empty or absent stays so."""
    if section:
        return settings | {name: section}
    return {key: value for key, value in settings.items() if key != name or not value}


def is_ours(handler: Json) -> bool:
    return bool(_OUR_COMMAND.search(str(handler.get("command"))))
