"""Who may use the console. A one-time code buys a token, which lapses when its person is idle. No I/O."""

import secrets
from dataclasses import dataclass, replace

from broker.admin.proof import Prover

CODE_SECONDS = 300
_RELOAD_SECONDS = 10
_ALPHABET = "ABCDEFGHJKMNPQRSTVWXYZ23456789"  # nothing that looks like something else
_MAX_WRONG_CODES = 20


@dataclass
class _Pass:
    until: float
    idle_seconds: float
    prover: Prover


class Logins:
    def __init__(self) -> None:
        self._codes: dict[str, _Pass] = {}
        self._tokens: dict[str, _Pass] = {}
        self._wrong_codes = 0

    def new_code(self, prover: Prover, idle_seconds: float, now: float) -> str:
        code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
        self._codes[code], self._wrong_codes = _Pass(now + CODE_SECONDS, idle_seconds, prover), 0
        return f"{code[:4]}-{code[4:]}"

    def redeem(self, code: str, now: float) -> str | None:
        """A code is short enough to type, so too many guesses void them all."""
        found = self._codes.pop(_plain(code), None)
        if found is None or found.until <= now:
            self._wrong_codes += 1
            if self._wrong_codes >= _MAX_WRONG_CODES:
                self._codes.clear()
            return None
        token, self._wrong_codes = secrets.token_urlsafe(32), 0
        self._tokens[token] = replace(found, until=now + found.idle_seconds)
        return token

    def admits(self, token: str, now: float) -> bool:
        """This extends nothing: a page that polls by itself must still go idle."""
        return token in self._tokens and self._tokens[token].until > now

    def prover_of(self, token: str) -> Prover | None:
        """Several admins can share the port, so each login keeps its own."""
        return self._tokens[token].prover if token in self._tokens else None

    def touch(self, token: str, now: float) -> None:
        if self.admits(token, now):
            self._tokens[token].until = now + self._tokens[token].idle_seconds

    def end(self, token: str) -> None:
        self._tokens.pop(token, None)

    def hand_over(self, token: str, code: str, now: float) -> None:
        """A page that unloads gives up its token, and names a code with which it can be back in a moment."""
        if ended := self._tokens.pop(token, None):
            self._codes[_plain(code)] = replace(ended, until=now + _RELOAD_SECONDS)

    def sweep(self, now: float) -> bool:
        """Forget what has lapsed. Returns whether anything is left."""
        self._codes = {code: one for code, one in self._codes.items() if one.until > now}
        self._tokens = {token: one for token, one in self._tokens.items() if one.until > now}
        return bool(self._codes or self._tokens)


def _plain(code: str) -> str:
    return code.replace("-", "").replace(" ", "").upper()
