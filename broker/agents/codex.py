"""Codex. Its hooks cannot raise a prompt, so an ask always waits in fb's queue."""

import posixpath
import re
import shlex
from functools import partial

from broker.agents import hook_groups
from broker.agents.adapter import (
    Adapter,
    Json,
    Phase,
    Reply,
    SettingsFile,
    ToolCall,
    guessed_actions,
    mcp_call,
    text,
)
from broker.policy.actions import Action, Capability

_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse")
# Codex trims each line before it looks for these markers.
_MARKER = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$", re.MULTILINE)
_CD_BEFORE_PATCH = re.compile(r"\s*+cd[ \t]([^\n&]{1,4096})&&\s*+apply_?patch\b")


def read(payload: Json) -> ToolCall:
    tool, given, cwd = text(payload, "tool_name"), payload["tool_input"], text(payload, "cwd")
    if tool.startswith("mcp__"):
        return ToolCall(cwd, [mcp_call(tool)])
    if tool == "apply_patch":
        actions = patch_actions(text(given, "command"))
        if not actions:
            raise ValueError("the patch names no file")
        return ToolCall(cwd, actions)
    if tool != "Bash":
        return ToolCall(cwd, guessed_actions(given) if isinstance(given, dict) else [], understood=False)
    command = text(given, "command")
    # Codex applies a patch that it finds in a shell command by itself.
    patched = patch_actions(command, _patch_folder(command)) if "*** Begin Patch" in command else []
    about_network = text(given, "description", "").startswith("network-access")
    return ToolCall(cwd, [Action.shell(command), *patched], understood=not about_network)


def _patch_folder(command: str) -> str:
    found = _CD_BEFORE_PATCH.match(command)
    return "".join(shlex.split(found[1])) if found else ""


def patch_actions(patch: str, folder: str = "") -> list[Action]:
    touched: dict[Capability, list[str]] = {"write": [], "delete": []}
    for marker, path in _MARKER.findall(patch):
        if marker == "Move to":
            touched["delete"] += touched["write"][-1:]
        touched["delete" if marker == "Delete File" else "write"].append(posixpath.join(folder, path.strip()))
    return [Action.files(capability, paths) for capability, paths in touched.items() if paths]


def reply(phase: Phase, effect: str, reason: str) -> Reply:
    # Before a call, Codex takes anything but a deny for a broken hook.
    if effect == "deny" or (phase, effect) == ("permission", "allow"):
        return hook_groups.verdict(phase, effect, reason)
    return Reply()


ADAPTER = Adapter(
    ".codex",
    "CODEX_HOME",
    read,
    reply,
    (SettingsFile("hooks.json", partial(hook_groups.with_hooks, events=_EVENTS), hook_groups.without_hooks),),
    after_install="Codex skips a new hook until you trust it: start codex and run /hooks.",
    # A call's `cwd` is the folder that the model chose for it. The hook itself runs in the session's.
    hook_options=("--project", "."),
)
