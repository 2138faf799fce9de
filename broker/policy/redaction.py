"""Taking credentials out of a command or URL before it is recorded. It errs towards taking too much."""

import re
from collections.abc import Iterable

from broker.policy.actions import Action

REDACTED = "REDACTED"  # A plain word, so that a recorded command parses as the original did.
MAX_RECORDED = 4000

_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|passphrase|_pwd|(?:api|access|private)[_-]?key|credentials?|auth"
    r"|signature|\bsig|cookie)"
)
_NAME = rf"{_SECRET_WORD}(?:[_-](?:key|id|value|string))?"
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'&;|,)}]+)"""
# Group 1 is what stays in front of the credential.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,30}-----)?",
        r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
        r"(https?://)[^\s/:@]{16,500}(?=@)",
        r"((?:authorization|cookie): *(?:(?:bearer|basic|token) +)?)[^\"'\n]+",
        r"(\bbearer +)[^\s\"']{8,}",
        rf"((?:{_NAME}|[_?&]key|_pass)\\?[\"']?(?:=|: *)(?:\\(?=\"))?)(?!\$){_VALUE}",
        rf"((?:--[\w-]{{0,40}}|\baws_\w{{0,20}}){_NAME} +)(?![-$]){_VALUE}",
        r"(\s(?:-u|--user|--proxy-user)[ =]?[\"']?[^\s:\"']{0,200}:)[^\s\"']+",
        rf"(\b(?:mysql\w{{0,8}}|mariadb)\b[^|;&\n]{{0,300}}?\s-p){_VALUE}",
        rf"(\b(?:sshpass|login|redis-cli)\b[^|;&\n]{{0,300}}?\s-[pa] +){_VALUE}",
        r"()\b(?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[a-z]-|xapp-|npm_|pypi-|hf_|AIza)[\w-]{16,}",
        r"()\b(?-i:A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    )
]
# A long run with no known shape. File names and hashes lack one of the three kinds of character.
_LONG_RUN = re.compile(r"[A-Za-z0-9+]{32,}")


def redact(text: str, values: Iterable[str] = ()) -> str:
    """`values` are credentials that are known, whatever they look like."""
    for value in values:
        text = text.replace(value, REDACTED)
    text = text[: 2 * MAX_RECORDED]
    for pattern in _PATTERNS:
        text = pattern.sub(_keeping_quotes, text)
    return _LONG_RUN.sub(_if_random, text)[:MAX_RECORDED]


def redact_action(action: Action, values: Iterable[str] = ()) -> Action:
    whole = " ".join((action.subject, action.path, *action.words))
    known = [value for value in values if value in whole]
    if action.capability == "shell":
        return Action.shell(redact(action.subject, known))
    joined = " ".join(action.words)
    cleaned = redact(joined, known)
    words = action.words if cleaned == joined else tuple(cleaned.split(" "))
    return action._replace(
        subject=redact(action.subject, known), path=redact(action.path, known), words=words
    )


def _keeping_quotes(match: re.Match[str]) -> str:
    credential = match[0][len(match[1]) :]
    quote = credential[0] if credential[0] in "\"'" else ""
    return f"{match[1]}{quote}{REDACTED}{quote}"


def _if_random(match: re.Match[str]) -> str:
    run = match[0]
    return REDACTED if run != run.lower() and run != run.upper() and re.search("[0-9]", run) else run
