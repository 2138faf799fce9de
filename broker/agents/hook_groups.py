"""The hook settings and replies that Claude Code defined and Codex took over."""

from broker.agents.adapter import HOOK_TIMEOUT_SECONDS, Json, Phase, Reply, is_ours, with_section


def with_hooks(settings: Json, command: str, events: tuple[str, ...]) -> Json:
    present = settings.get("hooks", {})
    hooks = without_hooks(settings).get("hooks", {})
    for event in events:
        handler: Json = {"type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS}
        if event == "PreToolUse":
            handler["onFailure"] = "block"
        ours, others = {"hooks": [handler]}, hooks.get(event, [])
        # Codex trusts a hook by its place in the list, so ours stays where it is.
        place = present[event].index(ours) if ours in present.get(event, []) else len(others)
        hooks[event] = [*others[:place], ours, *others[place:]]
    return settings | {"hooks": hooks}


def without_hooks(settings: Json) -> Json:
    """What is not fb's stays as it is; what is left empty by taking fb's away goes."""
    hooks = {}
    for event, groups in settings.get("hooks", {}).items():
        kept = []
        for group in groups:
            others = [handler for handler in group.get("hooks", []) if not is_ours(handler)]
            if others == group.get("hooks", []):
                kept.append(group)
            elif others:
                kept.append(group | {"hooks": others})
        if kept or not groups:
            hooks[event] = kept
    return with_section(settings, "hooks", hooks)


def verdict(phase: Phase, effect: str, reason: str) -> Reply:
    if phase == "permission":
        decision = {"behavior": effect} | ({"message": reason} if effect == "deny" else {})
        return Reply({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
    fields = {"hookEventName": "PreToolUse", "permissionDecision": effect, "permissionDecisionReason": reason}
    return Reply({"hookSpecificOutput": fields})
