"""What Codex needs beyond its settings files."""

import hashlib
import re
from collections.abc import Iterator, Mapping

import orjson

from broker.agents.adapter import Json, is_ours
from broker.threads.agents.cleaning import merged
from broker.threads.agents.homes import Homes

_LOGIN, _CONFIG, _HOOKS = ".codex/auth.json", ".codex/config.toml", ".codex/hooks.json"
_MADE_BY_FB = "fb_placeholder"


def has_login(homes: Homes) -> bool:
    login = homes.private_settings(_LOGIN)
    return bool(login) and _MADE_BY_FB not in login


def finish(homes: Homes, environment: Mapping[str, str]) -> None:
    trust = dict(_trust_in_our_hooks(homes.private_settings(_HOOKS), f"{homes.seen_as}/{_HOOKS}"))
    ours = {"hooks": {"state": trust}, "features": {"hooks": True}, "cli_auth_credentials_store": "file"}
    homes.write_settings(_CONFIG, merged(homes.private_settings(_CONFIG), ours))
    if has_login(homes):
        return
    # Its own provider takes a key from this file, not from the variable.
    if placeholder := environment.get("OPENAI_API_KEY"):
        homes.write_settings(_LOGIN, {"OPENAI_API_KEY": placeholder, _MADE_BY_FB: True})
    else:
        homes.remove(_LOGIN)


def _trust_in_our_hooks(settings: Json, path: str) -> Iterator[tuple[str, Json]]:
    """Codex skips a hook unless its config holds the digest of that hook's definition."""
    for event, groups in settings["hooks"].items():
        label = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
        for place, group in enumerate(groups):
            if group.get("hooks") and is_ours(handler := group["hooks"][0]):
                definition = {"event_name": label, "hooks": [handler | {"async": False}]}
                digest = hashlib.sha256(orjson.dumps(definition, option=orjson.OPT_SORT_KEYS)).hexdigest()
                yield f"{path}:{label}:{place}:0", {"trusted_hash": f"sha256:{digest}", "enabled": True}
