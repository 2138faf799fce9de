"""OAuth 2 access tokens, from a refresh token or from client credentials."""

import base64
import re
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote_plus

import orjson

from broker.binding import Binding, Secret
from broker.credentials.loan import random_text
from broker.credentials.minted.calls import Answer, Calls, origin_of
from broker.credentials.minted.loan import MintedLoan
from broker.credentials.minted.supply import Minted, Supply
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from broker.proxy.upstream import Unreachable
from broker.scrub.scrubber import MIN_VALUE_BYTES

REFRESH = "refresh_token"
_FIELDS = ("client_id", "client_secret", REFRESH)
_TEXT = re.compile(r"[ -~]{1,16384}")
_USAGE = 'the value is JSON with "refresh_token", "client_secret" or both, or else a client secret alone'
_UNSTATED_SECONDS = 900
_MAX_SECONDS = 30 * 86400
# Only these are repeated. Any other text in an answer could quote the request.
_ADVICE = {
    "invalid_grant": "the refresh token is spent or revoked; `fb secret set` stores a new one",
    "invalid_client": "check --client-id and the client secret, or try the other --client-auth",
    "invalid_scope": "check --scope",
    "invalid_request": "check --token-param",
    "unauthorized_client": "the client may not use this grant",
    "unsupported_grant_type": "the server does not offer this grant",
}


class OAuthLoan(MintedLoan):
    kind = "oauth"
    settings = frozenset(
        {"header", "query", "token_url", "client_id", "client_auth", "scopes", "token_params", "grant"}
    )

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        return Binding()

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        text = TokenLoan.from_input(typed.strip().removeprefix(b"\xef\xbb\xbf")).strip()
        try:
            given = orjson.loads(text) if text.startswith(b"{") else {"client_secret": text.decode()}
        except ValueError:
            raise BrokerError(_USAGE) from None
        fields = {name: given[name] for name in _FIELDS if given.get(name)}
        if not all(isinstance(item, str) and _TEXT.fullmatch(item) for item in fields.values()):
            raise BrokerError(_USAGE)
        if max(len(fields.get(name, "")) for name in _FIELDS[1:]) < MIN_VALUE_BYTES:
            raise BrokerError(_USAGE)
        return orjson.dumps(fields)

    @classmethod
    def completed(cls, binding: Binding, value: bytes) -> Binding:
        fields = orjson.loads(value)
        grant = REFRESH if REFRESH in fields else "client_credentials"
        return replace(binding, client_id=fields.get("client_id", binding.client_id), grant=grant)

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        super().check(name, value, binding)
        if not (binding.token_url and binding.client_id):
            raise BrokerError("an oauth secret needs --token-url URL and --client-id ID")
        origin_of(binding.token_url)
        if binding.client_auth not in (None, "basic", "body"):
            raise BrokerError("--client-auth is basic or body")
        for parameter in binding.token_params:
            key, is_pair, _ = parameter.partition("=")
            if not (key and is_pair) or key in (*_FIELDS, "grant_type", "scope"):
                raise BrokerError("--token-param is NAME=VALUE, for a parameter that fb does not set itself")

    @classmethod
    def new_supply(cls, secret: Secret) -> Supply:
        binding = secret.binding
        terms = (binding.token_url, binding.client_id, binding.scopes, binding.token_params)
        return Supply(secret, _mint, terms, orjson.loads(secret.value).get(REFRESH, ""))

    def new_placeholders(self) -> dict[str, str]:
        return {"token": random_text(40)}

    def stored_credentials(self) -> list[str]:
        return self._stored

    @cached_property
    def _stored(self) -> list[str]:
        return [item for name, item in orjson.loads(self.secret.value).items() if name != "client_id"]


async def _mint(calls: Calls, refresh_token: str) -> Minted:
    binding, client_secret = calls.secret.binding, orjson.loads(calls.secret.value).get("client_secret", "")
    form = dict(parameter.split("=", 1) for parameter in binding.token_params)
    own = {"grant_type": binding.grant, REFRESH: refresh_token, "scope": " ".join(binding.scopes)}
    headers = {}
    if client_secret and binding.client_auth != "body":
        login = f"{quote_plus(binding.client_id or '')}:{quote_plus(client_secret)}"
        headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    else:
        own |= {"client_id": binding.client_id, "client_secret": client_secret}
    form |= {name: item for name, item in own.items() if item}
    answer = await calls.make("POST", binding.token_url or "", headers, data=form)
    fields = answer.fields
    if answer.status != 200 or fields.get("error"):  # Some servers report an error with 200.
        raise _failure(calls.secret, answer)
    rotated = fields.get(REFRESH) if refresh_token else None
    return Minted(fields.get("access_token"), _seconds(fields), rotated if isinstance(rotated, str) else "")


def _seconds(fields: dict[str, object]) -> float:
    stated = re.fullmatch(r"([1-9][0-9]{0,11})(\.[0-9]*)?", str(fields.get("expires_in")))
    return min(int(stated[1]), _MAX_SECONDS) if stated else _UNSTATED_SECONDS


def _failure(secret: Secret, answer: Answer) -> BrokerError:
    code = str(answer.fields.get("error"))
    cause = f"{code}: {_ADVICE[code]}" if code in _ADVICE else f"HTTP {answer.status}"
    failure = Unreachable if answer.status >= 500 else BrokerError
    return failure(f"no token was minted for {secret.name}; the token endpoint answered {cause}")
