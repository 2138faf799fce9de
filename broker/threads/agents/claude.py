"""What Claude Code needs beyond its settings files."""

from collections.abc import Mapping

from broker.threads.agents.cleaning import merged
from broker.threads.agents.homes import Homes

_STATE = ".claude.json"
# The rest of that file is the account, and the history of other projects.
_CARRIED = ("hasCompletedOnboarding", "theme", "editorMode", "mcpServers")
_REMEMBERED_CHARACTERS = 20


def has_login(homes: Homes) -> bool:
    return "claudeAiOauth" in homes.private_settings(".claude/.credentials.json")


def finish(homes: Homes, environment: Mapping[str, str]) -> None:
    folder = homes.variables.get("CLAUDE_CONFIG_DIR") or homes.host
    state = merged(homes.private_settings(_STATE), homes.host_settings(f"{folder}/{_STATE}", _CARRIED))
    if placeholder := environment.get("ANTHROPIC_API_KEY"):
        # Claude asks about each key that it has not seen, and every run has a new placeholder.
        state["customApiKeyResponses"] = {"approved": [placeholder[-_REMEMBERED_CHARACTERS:]], "rejected": []}
    homes.write_settings(_STATE, state)
