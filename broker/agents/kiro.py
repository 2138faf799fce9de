"""Kiro CLI, in both its 2.x and its V3 spellings. Exit status 2 is the one answer that both understand."""

from itertools import islice

from broker.agents.adapter import (
    HOOK_TIMEOUT_SECONDS,
    PATH_FIELDS,
    Adapter,
    Json,
    Phase,
    Reply,
    SettingsFile,
    ToolCall,
    guessed_actions,
    is_ours,
    text,
    with_section,
)
from broker.policy.actions import Action

_MAX_NAME_PARTS = 16


def read(payload: Json) -> ToolCall:
    tool, given, cwd = text(payload, "tool_name"), payload["tool_input"], text(payload, "cwd")
    actions = _actions(tool, given)
    if actions is None:
        return ToolCall(cwd, guessed_actions(given), understood=False)
    own_folder = text(given, "cwd", "") or text(given, "working_dir", "")
    return ToolCall(cwd, actions, folder=own_folder if actions and actions[0].capability == "shell" else "")


def _actions(tool: str, given: Json) -> list[Action] | None:
    match tool:
        case "execute_bash" | "shell":
            return [Action.shell(text(given, "command"))]
        case "control_bash_process" if given.get("command"):
            return [Action.shell(text(given, "command"))]
        case "execute_pwsh" | "execute_cmd":
            return [Action.command(["pwsh", "-Command", text(given, "command")])]
        case "fs_read" | "read" | "read_file":
            return [
                action for operation in given.get("operations") or [given] for action in _reads(operation)
            ]
        case "grep" | "grep_search":
            return [Action.file("read", text(given, "path", "."), recursive=True)]
        case "fs_write" | "write" | "fs_append" | "str_replace":
            return [Action.file("write", _path(given))]
        case "delete_file":
            return [Action.file("delete", _path(given))]
        case "use_aws" | "aws":
            return [Action.command(_aws_command(given))]
        case "web_fetch":
            return [Action.browser(text(given, "url"))]
        case "web_search":
            return [Action.browser("")]
    if tool.startswith("@"):
        return [Action.mcp(*tool[1:].split("/", 1))]
    if tool.startswith("mcp_"):
        return [_mcp_call(tool.removeprefix("mcp_"))]
    return None


def _mcp_call(name: str) -> Action:
    """`my_hub_delete` may be my/hub_delete or my_hub/delete, and a deny must see both."""
    server, _, tool = name.partition("_")
    others = (f"{name[:at]}/{name[at + 1 :]}" for at in range(len(server) + 1, len(name)) if name[at] == "_")
    return Action.mcp(server, tool)._replace(words=tuple(islice(others, _MAX_NAME_PARTS)))


def _reads(operation: Json) -> list[Action]:
    paths = operation.get("image_paths") or operation.get("paths") or [_path(operation)]
    return [Action.file("read", str(path), recursive=operation.get("mode") == "Search") for path in paths]


def _path(given: Json) -> str:
    return text(given, next((name for name in PATH_FIELDS if name in given), "path"))


def _aws_command(given: Json) -> list[str]:
    """The command line that Kiro itself builds from this call."""
    words = ["aws", text(given, "service_name"), text(given, "operation_name").replace("_", "-")]
    for name, value in (given.get("parameters") or {}).items():
        words += [f"--{name.lstrip('-').replace('_', '-')}", *([str(value)] if value != "" else [])]
    return words


def reply(phase: Phase, effect: str, reason: str) -> Reply:
    if phase == "permission":
        decision = {"behavior": effect, "message": reason}
        return Reply() if effect == "ask" else Reply({"hookSpecificOutput": {"decision": decision}})
    if effect == "deny":
        return Reply(block=reason)
    return Reply({"hookSpecificOutput": {"permissionDecision": effect, "permissionDecisionReason": reason}})


def _hook_file_with(settings: Json, command: str) -> Json:
    ours = [
        {
            "name": f"fb {trigger}",
            "trigger": trigger,
            "action": {"type": "command", "command": command},
            "timeout": HOOK_TIMEOUT_SECONDS,
        }
        for trigger in ("PreToolUse", "PostToolUse")
    ]
    return settings | {"version": "v1", "hooks": [*_hook_file_without(settings).get("hooks", []), *ours]}


def _hook_file_without(settings: Json) -> Json:
    others = [hook for hook in settings.get("hooks", []) if not is_ours(hook.get("action", {}))]
    return settings | {"hooks": others} if others else {}


def _agent_with(agent: Json, command: str) -> Json:
    agent = _agent_without(agent)
    hooks = dict(agent.get("hooks", {}))
    # Kiro's cache is keyed by the hook and not by its input, so it would repeat one answer for every call.
    handler = {"command": command, "matcher": "*", "cache_ttl_seconds": 0}
    for event in ("preToolUse", "postToolUse"):
        hooks[event] = [*hooks.get(event, []), handler | {"timeout_ms": HOOK_TIMEOUT_SECONDS * 1000}]
    return agent | {"hooks": hooks}


def _agent_without(agent: Json) -> Json:
    hooks = {
        event: others
        for event, handlers in agent.get("hooks", {}).items()
        if (others := [handler for handler in handlers if not is_ours(handler)]) or not handlers
    }
    return with_section(agent, "hooks", hooks)


ADAPTER = Adapter(
    ".kiro",
    "KIRO_HOME",
    read,
    reply,
    (
        SettingsFile("hooks/fb.json", _hook_file_with, _hook_file_without),
        SettingsFile("agents/*.json", _agent_with, _agent_without),
    ),
    after_install="Kiro 2.x runs hooks only in agents that have a file; install again after you add one.",
    hook_options=("--timeout", str(HOOK_TIMEOUT_SECONDS)),
)
