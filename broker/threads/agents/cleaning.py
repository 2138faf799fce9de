"""An agent's settings without the credentials that people keep in them. In doubt, it takes too much."""

import re
from typing import Any

from broker.policy.redaction import REDACTED, redact

_SECRET_NAME = re.compile(
    r"token|secret|pass(w|$|phrase)|pwd|key|credential|auth(?!or\b)|cookie|dsn|_pat$", re.I
)
# A variable's name, a reference to one, a switch or a number.
_NO_VALUE = re.compile(r"[A-Z]+(_[A-Z]+)+|(\w+ )?\$\{?\w+\}?|fb://\S+|true|false|\d{0,7}")
_LOOKS_RANDOM = re.compile(r"(?=[A-Za-z]{0,40}\d)[A-Za-z0-9]{20,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HARMLESS_NAMES = ("trusted_hash",)


def without_secrets(settings: Any, left_out: list[str], name: str = "") -> Any:
    """`left_out` gains the name of each thing that was taken."""
    if isinstance(settings, dict):
        secret = [key for key, item in settings.items() if _is_secret(key, item)]
        left_out += secret
        return {
            key: without_secrets(item, left_out, key) for key, item in settings.items() if key not in secret
        }
    if isinstance(settings, list):
        flags = ["", *(item if isinstance(item, str) and item.startswith("-") else "" for item in settings)]
        secret = [_is_secret(flag, item) for flag, item in zip(flags, settings, strict=False)]
        left_out += [name] * any(secret)
        # Replaced and not dropped, so that the arguments after it keep their meaning.
        return [
            REDACTED if is_secret else without_secrets(item, left_out, name)
            for item, is_secret in zip(settings, secret, strict=True)
        ]
    return settings


def merged(inside: Any, host: Any) -> Any:
    """The host's settings win. What was chosen only in the thread stays."""
    if isinstance(inside, dict) and isinstance(host, dict):
        return inside | {key: merged(inside.get(key), item) for key, item in host.items()}
    return host


def _is_secret(name: str, item: object) -> bool:
    if not isinstance(item, str) or name in _HARMLESS_NAMES or _NO_VALUE.fullmatch(item):
        return False
    return bool(_SECRET_NAME.search(name) or _LOOKS_RANDOM.search(item)) or REDACTED in redact(item)
