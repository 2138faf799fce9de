"""`fb tools`: a view over the rules and switches. A tool is trusted when something allows all of it."""

from typing import NamedTuple

from broker.policy.actions import TOOLS, Capability
from broker.policy.editing import add_rules, remove_pattern, set_switch
from broker.policy.patterns import EVERYTHING
from broker.policy.rules import Rule
from broker.policy.settings import Settings, Switches

_TRUSTING_SWITCH: dict[Capability, str] = {"shell": "all-commands", "browser": "browser", "mcp": "mcp"}


class ToolStatus(NamedTuple):
    tool: Capability
    trusted: bool
    unasked: str  # what runs without a question, deny and ask rules aside


def tool_named(name: str) -> Capability:
    for tool in TOOLS:
        if tool == name.strip():
            return tool
    raise ValueError(f"unknown tool {name!r}; expected one of {', '.join(TOOLS)}")


def list_tools(settings: Settings) -> list[ToolStatus]:
    switches = settings.switches
    entire = {
        (rule.restricts, rule.capability)
        for rule in settings.rules.rules
        if EVERYTHING in rule.match and not rule.exclude and not rule.recursive
    }
    in_workspace = {
        "read": True,
        "write": True,
        "delete": switches.delete_files,
        "notebook": switches.notebooks,
    }

    def status(tool: Capability) -> ToolStatus:
        if (True, tool) in entire:
            return ToolStatus(tool, False, "nothing")
        if (False, tool) in entire or _is_switched_on(switches, tool):
            return ToolStatus(tool, True, "everything")
        if tool == "shell" and switches.safe_commands:
            return ToolStatus(tool, False, "safe commands")
        return ToolStatus(tool, False, "the workspace" if in_workspace.get(tool) else "nothing")

    return [status(tool) for tool in TOOLS]


def trust(text: str, tool: Capability) -> str:
    return add_rules(remove_pattern(text, "ask", tool, EVERYTHING), [Rule("allow", tool, (EVERYTHING,))])


def untrust(text: str, tool: Capability) -> str:
    """Also ends trust-all, which would keep the tool trusted in threads."""
    text = set_switch(remove_pattern(text, "allow", tool, EVERYTHING), "trust-all", False)
    return set_switch(text, _TRUSTING_SWITCH[tool], False) if tool in _TRUSTING_SWITCH else text


def trust_all(text: str) -> str:
    return set_switch(text, "trust-all", True)


def reset(text: str) -> str:
    """Each tool as trusted as it was when shipped. Narrower rules stay."""
    for tool in TOOLS:
        text = untrust(text, tool)
        if _is_switched_on(Switches(), tool):
            text = set_switch(text, _TRUSTING_SWITCH[tool], True)
    return text


def _is_switched_on(switches: Switches, tool: Capability) -> bool:
    return tool in _TRUSTING_SWITCH and bool(getattr(switches, _TRUSTING_SWITCH[tool].replace("-", "_")))
