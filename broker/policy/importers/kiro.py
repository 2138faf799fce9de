"""Kiro's permissions.yaml and agent JSON."""

import json
import re
from typing import Any

from broker.policy.actions import EFFECTS, FILE_TOOLS, Capability, Effect
from broker.policy.importers.result import Imported, strings
from broker.policy.patterns import EVERYTHING
from broker.policy.rules import Rule
from broker.policy.yaml_tree import Node, read_tree

_FILES: tuple[Capability, ...] = ("read", "write")
_CAPABILITIES: dict[str, tuple[Capability, ...]] = {
    "fs_read": ("read",),
    "fs_write": ("write",),
    "filesystem": _FILES,
    "shell": ("shell",),
    "web_fetch": ("browser",),
    "mcp": ("mcp",),
    "builtin": (*_FILES, "shell", "browser"),
    "all": (*_FILES, "shell", "browser", "mcp"),
}
_TOOLS: dict[str, Capability] = {
    "shell": "shell",
    "execute_bash": "shell",
    "execute_cmd": "shell",
    "read": "read",
    "fs_read": "read",
    "write": "write",
    "fs_write": "write",
    "aws": "aws",
    "use_aws": "aws",
    "web_fetch": "browser",
}
_TOOL_SETTINGS: dict[tuple[Capability | None, str], Effect] = {
    ("shell", "allowedCommands"): "allow",
    ("shell", "deniedCommands"): "deny",
    ("read", "allowedPaths"): "allow",
    ("read", "deniedPaths"): "deny",
    ("write", "allowedPaths"): "allow",
    ("write", "deniedPaths"): "deny",
    ("aws", "deniedServices"): "deny",
}
_NO_EQUIVALENT = "fb has no rule with the same meaning"
_AWS_IS_WIDER = "an aws rule in fb would allow every program, not only Kiro's tool"


def import_kiro_permissions(text: str) -> Imported:
    imported = Imported()
    for key, section in read_tree(text).fields().items():
        if key != "rules":
            imported.skip(key, "fb has no such setting")
            continue
        for node in section.items():
            _add_permission(imported, node)
    return imported


def _add_permission(imported: Imported, node: Node) -> None:
    given = {key: [item.string() for item in value.items()] for key, value in node.fields().items()}
    name, stated = "".join(given.pop("capability", [])), "".join(given.pop("effect", []))
    effect = next((known for known in EFFECTS if known == stated), None)
    match, exclude = given.pop("match", [EVERYTHING]), given.pop("exclude", [])
    source = f"{stated} {name} {', '.join(match)}"
    if effect is None or name not in _CAPABILITIES or given or not match:
        imported.skip(source, _NO_EQUIVALENT, effect or "deny")  # an unknown effect may restrict
        return
    for capability in _CAPABILITIES[name]:
        patterns = tuple(_glob(capability, glob, permits=effect == "allow") for glob in match)
        exclusions = tuple(_glob(capability, glob, permits=effect != "allow") for glob in exclude)
        if "match" not in node.fields():
            patterns = (EVERYTHING,)
        imported.add(source, Rule(effect, capability, patterns, exclude=exclusions))


def _glob(capability: Capability, glob: str, *, permits: bool) -> str:
    """Pin a relative path that permits to the workspace: fb reads `**/x` as anywhere, `x` as any depth."""
    relative = capability in FILE_TOOLS and not glob.startswith(("/", "~", "./", "$"))
    return f"./{glob}" if relative and permits else glob


def import_kiro_agent(agent: dict[str, Any]) -> Imported:
    imported = import_kiro_permissions(json.dumps(agent.get("permissions", {}), ensure_ascii=False))
    for tool in strings(agent.get("allowedTools", [])):
        source = f"allowedTools {tool}"
        if _TOOLS.get(tool) == "aws":
            imported.skip(source, _AWS_IS_WIDER)
        elif tool in _TOOLS:
            imported.add(source, Rule("allow", _TOOLS[tool], (EVERYTHING,)))
        elif tool.startswith("@") and tool != "@builtin":
            imported.add(source, Rule("allow", "mcp", (tool[1:],)))
        else:
            imported.skip(source, _NO_EQUIVALENT)
    for tool, settings in agent.get("toolsSettings", {}).items():
        for key, value in settings.items():
            source = f"{tool}.{key}"
            if effect := _TOOL_SETTINGS.get((_TOOLS.get(tool), key)):
                for entry in strings(value):
                    _add_setting(imported, f"{source} {entry}", effect, _TOOLS[tool], entry)
            elif value:
                why = _AWS_IS_WIDER if key == "allowedServices" else _NO_EQUIVALENT
                imported.skip(source, why, "deny" if key.startswith(("den", "blocked")) else "allow")
    return imported


def _add_setting(imported: Imported, source: str, effect: Effect, capability: Capability, entry: str) -> None:
    if capability == "aws":
        service = "s3" if entry == "s3api" else entry  # Kiro uses the AWS CLI's names
        imported.add(source, Rule(effect, capability, (f"{service}:*",)))
    elif capability != "shell":
        imported.add(source, Rule(effect, capability, (_glob(capability, entry, permits=effect == "allow"),)))
    elif re.search(r"[;&>]|\\\|", re.sub(r"\[\^[^\]]*\]", "", entry)):
        imported.skip(source, "fb matches one command at a time, without pipes, chains or redirects", effect)
    else:
        # Kiro anchors without grouping, so its `a|b` denies what starts with a or ends with b.
        expression = rf".*(?:\A{entry}\z).*" if effect == "deny" and "|" in entry else entry
        imported.add(source, Rule(effect, capability, regex=(expression,)))
