"""The `permissions` of Claude Code's settings."""

import re
from typing import Any

from broker.policy.actions import EFFECTS, Capability, Effect
from broker.policy.importers.result import Imported, strings
from broker.policy.patterns import EVERYTHING
from broker.policy.rules import Rule

_ENTRY = re.compile(r"([\w*-]+)(?:\((.*)\))?", re.DOTALL)
_CAPABILITIES: dict[str, Capability] = {
    "Bash": "shell",
    "Read": "read",
    "Edit": "write",
    "Write": "write",
    "NotebookEdit": "notebook",
    "WebFetch": "browser",
}


def import_claude(permissions: dict[str, Any], *, user_wide: bool) -> Imported:
    imported = Imported()
    for key in sorted(permissions.keys() - set(EFFECTS)):
        imported.skip(key, "fb has no such setting")
    for effect in EFFECTS:
        for entry in strings(permissions.get(effect, [])):
            if found := _translate(entry, effect, user_wide):
                imported.add(f"{effect} {entry}", Rule(effect, found[0], (found[1],)))
            else:
                imported.skip(f"{effect} {entry}", "fb has no rule with the same meaning", effect)
    return imported


def _translate(entry: str, effect: Effect, user_wide: bool) -> tuple[Capability, str] | None:
    parts = _ENTRY.fullmatch(entry)
    if not parts:
        return None
    tool, specifier = parts.groups()
    if tool.startswith("mcp__") and not specifier:
        return "mcp", tool.removeprefix("mcp__").replace("__", "/", 1)
    if tool not in _CAPABILITIES:
        return None
    capability = _CAPABILITIES[tool]
    if specifier in (None, EVERYTHING) and (specifier is None or tool == "Bash"):
        return capability, EVERYTHING
    if tool == "Bash":
        names_parameter = re.match(r"\w+:(?!\*$)", specifier)
        return None if names_parameter else (capability, re.sub(r":\*$", " *", specifier))
    if tool == "WebFetch" and specifier.startswith("domain:"):
        return capability, specifier.removeprefix("domain:")
    # Claude Code ignores a path on its other tools. Heeding it is harmless only in a restriction.
    if tool in ("Read", "Edit") or (tool != "WebFetch" and effect != "allow"):
        return capability, _path(specifier, effect, user_wide)
    return None


def _path(glob: str, effect: Effect, user_wide: bool) -> str:
    glob = glob.replace("{", "\\{")  # gitignore syntax has no braces
    if glob.startswith("//"):
        return glob[1:]
    if glob.startswith("/"):  # relative to where the settings live
        return ("~/.claude" if user_wide else ".") + glob
    if glob.startswith(("~/", "./")):
        return glob
    at_any_depth = "/" not in glob.rstrip("/") or (effect != "allow" and re.fullmatch(r"[^/]+/\*\*", glob))
    return f"./**/{glob}" if at_any_depth else f"./{glob}"
