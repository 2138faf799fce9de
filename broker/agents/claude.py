"""Claude Code."""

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
from broker.policy.actions import Action
from broker.policy.shell.searches import extensions_picked

_PROMPTING_MODES = ("default", "manual", "acceptEdits", "plan")
_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")


def read(payload: Json) -> ToolCall:
    tool, given = text(payload, "tool_name"), payload["tool_input"]
    actions = _actions(tool, given)
    # Leaving Claude's own sandbox, or its plan mode, is for Claude to ask about.
    widens = given.get("dangerouslyDisableSandbox") or given.get("allowed_domains")
    return ToolCall(
        text(payload, "cwd"),
        guessed_actions(given) if actions is None else actions,
        understood=actions is not None and not widens and payload.get("permission_mode") != "plan",
        can_prompt=payload.get("permission_mode", "default") in _PROMPTING_MODES,
    )


def _actions(tool: str, given: Json) -> list[Action] | None:
    match tool:
        case "Bash":
            return [Action.shell(text(given, "command"))]
        case "Monitor" if given.get("command") is not None:
            return [Action.shell(text(given, "command"))]
        case "PowerShell":
            return [Action.command(["pwsh", "-Command", text(given, "command")])]
        case "Read":
            return [Action.file("read", text(given, "file_path"))]
        case "Write" | "Edit" | "MultiEdit":
            return [Action.file("write", text(given, "file_path"))]
        case "NotebookEdit":
            return [Action.file("notebook", text(given, "notebook_path"))]
        case "Glob":
            # Its pattern can lead out of its path, so the part before the first wildcard is the folder.
            folder = text(given, "pattern").partition("*")[0].rpartition("/")[0]
            absolute = text(given, "pattern").startswith(("/", "~"))
            return [
                Action.file("read", (folder or "/") if absolute else f"{text(given, 'path', '.')}/{folder}")
            ]
        case "Grep" if given.get("output_mode") == "content":
            globs, types = (filter(None, [text(given, name, "")]) for name in ("glob", "type"))
            return [Action.search(text(given, "path", "."), extensions_picked(globs, types))]
        case "Grep":
            return [Action.file("read", text(given, "path", "."))]
        case "WebFetch":
            return [Action.browser(text(given, "url"))]
        case "WebSearch":
            return [Action.browser("")]
    return [mcp_call(tool)] if tool.startswith("mcp__") else None


def reply(phase: Phase, effect: str, reason: str) -> Reply:
    # A prompt that survived our PreToolUse answer comes from the user's own ask rule, and stands.
    if phase == "permission" and effect != "deny":
        return Reply()
    return hook_groups.verdict(phase, effect, reason)


ADAPTER = Adapter(
    ".claude",
    "CLAUDE_CONFIG_DIR",
    read,
    reply,
    (
        SettingsFile(
            "settings.json", partial(hook_groups.with_hooks, events=_EVENTS), hook_groups.without_hooks
        ),
    ),
)
