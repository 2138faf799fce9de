"""Other agents' permission files as fb rules."""

import json

from broker.policy.importers.claude import import_claude
from broker.policy.importers.codex import import_codex
from broker.policy.importers.kiro import import_kiro_agent, import_kiro_permissions
from broker.policy.importers.result import Imported

__all__ = ["Imported", "import_rules"]


def import_rules(path: str, text: str, home: str) -> Imported:
    """Tell the format from the file's absolute path and content. Raises ValueError if it fits none."""
    text = text.removeprefix("\ufeff")
    try:
        if path.lower().endswith(".rules"):
            return import_codex(text)
        if path.lower().endswith((".yaml", ".yml")):
            return import_kiro_permissions(text)
        document = json.loads(text)
        permissions = document.get("permissions", {})
        if document.keys() & {"tools", "allowedTools", "toolsSettings"} or "rules" in permissions:
            return import_kiro_agent(document)
        if "permissions" not in document:
            raise ValueError("not a Kiro or Claude Code permission file: it has no `permissions` or `tools`")
        return import_claude(permissions, user_wide=path.startswith(f"{home}/.claude/"))
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON, and not named .yaml or .rules: {error}") from None
    except (AttributeError, KeyError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"not a Kiro, Claude Code or Codex permission file ({error!r})") from None
