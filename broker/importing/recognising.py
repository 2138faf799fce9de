"""Telling a secret from a setting, by its variable and by the look of its value. In doubt, a secret."""

import re

from broker.importing.entries import Entry
from broker.policy.redaction import redact
from broker.providers import Providers

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r".*(SECRETS?|PASSWORDS?|PASSWD|PASSPHRASE|TOKEN|(API|ACCESS|PRIVATE|SIGNING|MASTER|LICENSE)KEY)"
    r"|KEYS?|PASS|PWD|PW|PAT|PIN|SALT|PEPPER|CREDENTIALS?|CREDS|MNEMONIC"
)
_SECRET_LAST_WORD = re.compile("AUTH|AUTHORIZATION|COOKIE|SIGNATURE|JWT|BEARER")
# After a secret word, these say that the variable is only about one: TOKEN_TTL, KEY_FILE.
_ABOUT_WORD = re.compile(
    r"URL|URI|ENDPOINT|HOST|PORT|PATH|FILE|DIR|ID|NAME|USER|USERNAME|HEADER|PREFIX|TYPE|ALG|ALGORITHM|ARN|REGION"
    r"|TTL|EXPIRY|EXPIRES|EXPIRATION|IN|LIFETIME|TIMEOUT|AGE|SECONDS|MINUTES|HOURS|DAYS|MS|LENGTH|SIZE|LIMIT|ROUNDS"
    r"|ENABLED|REQUIRED|ISSUER|AUDIENCE|VERSION"
)
# Build tools put these into the page that every visitor gets.
_PUBLIC = re.compile(r"(^|_)(PUBLIC|PUBLISHABLE)_")
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|null|0|1", re.IGNORECASE)
_FILE_PATH = re.compile(r"(~|\.{1,2})?/[\w./ -]+\.[a-z0-9]{2,5}")
_NEVER_A_PATH = re.compile("PASS|SECRET|TOKEN")
_URL_WITH_PASSWORD = re.compile(r"\b[a-z][a-z0-9+.:-]{0,30}://[^\s:/@]*:[^\s@]+@")
_LONG_HEX = re.compile(r"[0-9a-f]{32,}", re.IGNORECASE)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY")
_LOOKED_AT = 2000  # characters of a value; redaction cuts off a longer text


def is_secret(entry: Entry, providers: Providers) -> bool:
    if not entry.value.strip() or entry.reference is not None:
        return False
    if entry.declared:
        return entry.declared == "secret"
    value, variable = entry.value, entry.variable
    if providers.named(variable) or providers.recognising(value) or is_private_key(value):
        return True
    if _URL_WITH_PASSWORD.search(value[:_LOOKED_AT]):
        return True
    words = [word.upper() for word in _WORD.findall(variable)] or [""]
    says_secret = any("SECRET" in word or "PRIVATE" in word for word in words)
    if (_PUBLIC.search(variable.upper()) and not says_secret) or _SWITCH.fullmatch(value):
        return False
    if _FILE_PATH.fullmatch(value[:_LOOKED_AT]) and not _NEVER_A_PATH.search(words[-1]):
        return False
    if _ABOUT_WORD.fullmatch(words[-1]):
        return words[-1] != "ID" and _holds_credential(value)
    if any(map(_SECRET_WORD.fullmatch, words)) or _SECRET_LAST_WORD.fullmatch(words[-1]):
        return True
    return bool(_LONG_HEX.fullmatch(value)) or _holds_credential(value)


def is_private_key(text: str) -> bool:
    return bool(_PRIVATE_KEY.search(text))


def _holds_credential(value: str) -> bool:
    start = value[:_LOOKED_AT]
    return len(start) >= 8 and redact(start) != start
