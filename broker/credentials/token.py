"""Tokens: a string that travels in one header or one query parameter."""

import base64
import binascii
import codecs
import re
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import quote_from_bytes

from broker.binding import VARIABLE, Binding, Secret
from broker.credentials import token_routes
from broker.credentials.loan import Lender, Loan, Use, random_text
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.policy.actions import Action
from broker.policy.rules import RuleSet
from broker.providers import Providers
from broker.proxy.messages import Request
from broker.proxy.stream import Incoming
from broker.scrub.scrubber import MIN_VALUE_BYTES

MAX_BROKERED_BYTES = 16 * 1024
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x1f\x7f]")


class TokenLoan(Loan):
    kind = "token"

    def __init__(self, secret: Secret, lender: Lender, placeholders: dict[str, str] | None = None) -> None:
        super().__init__(secret, lender, placeholders)
        binding = secret.binding
        self._placeholder = self.placeholders["token"].encode()
        self._headers = [
            name.lower().encode() for name in (binding.header or "authorization", *binding.also_in)
        ]
        self._routes: dict[Origin, list[RuleSet]] = {}

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        provider = Providers().named(name)
        return provider.binding if provider else Binding()

    @classmethod
    def tidied(cls, value: bytes, binding: Binding) -> bytes:
        return value.strip() if binding.hosts and not binding.query else value

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        if binding.access:
            raise BrokerError("--access is for aws secrets; limit a token with http rules")
        if not VARIABLE.fullmatch(binding.variable or name):
            raise BrokerError(f"{name!r} cannot be a variable's name; use letters, digits and _")
        if not binding.hosts:
            return
        if value != value.strip():
            # A server would drop it, and then repeat a value that the scrubber does not know.
            raise BrokerError("the value starts or ends with white space; set it again without that")
        if len(value) < MIN_VALUE_BYTES:
            raise BrokerError(
                f"a value under {MIN_VALUE_BYTES} bytes is too short to be scrubbed from responses"
            )
        if len(value) > MAX_BROKERED_BYTES:
            raise BrokerError(
                f"a token that travels in requests is limited to {MAX_BROKERED_BYTES // 1024} KiB"
            )
        if not binding.query and _CONTROL_CHARACTER.search(value):
            raise BrokerError("the value has a line break or control character, which a header cannot carry")

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        """Drop what an editor, `echo` or a paste adds to a line. Anything longer or binary is kept whole."""
        line = typed.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").removesuffix(b"\r")
        return typed if _CONTROL_CHARACTER.search(line) else line

    @classmethod
    def is_brokered(cls, binding: Binding) -> bool:
        return bool(binding.hosts)

    def new_placeholders(self) -> dict[str, str]:
        value = self.secret.value
        prefix = self._providers.public_prefix(value[:-MIN_VALUE_BYTES])
        # Some clients check a token's form. Whatever alphabet they expect, it has these.
        return {"token": prefix + random_text(len(value) - len(prefix), "0123456789abcdef")}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        provider = self._providers.named(self.secret.variable)
        return dict.fromkeys(
            [self.secret.variable, *(provider.also_sets if provider else ())], self.placeholders["token"]
        )

    def git_settings(self) -> list[tuple[str, str]]:
        binding = self.secret.binding
        if binding.query or b"authorization" not in self._headers:
            return []
        login = ("x-access-token", self.placeholders["token"])
        return [setting for origin in binding.origins for setting in git_login(origin.url, *login)]

    def stand_ins(self) -> dict[bytes, bytes]:
        return {self.secret.value: self._placeholder}

    async def claim(self, incoming: Incoming) -> Use | None:
        request = incoming.request
        put = self._claim_query(request) if self.secret.binding.query else self._claim_headers(request)
        return self._use(put, self._implied_actions(incoming)) if put else None

    def _use(self, put: Callable[[bytes], None], actions: list[Action]) -> Use:
        """`put` swaps a value for the placeholder."""
        return Use(partial(put, self.secret.value), {}, actions)

    def _implied_actions(self, incoming: Incoming) -> list[Action]:
        origin, request = incoming.origin, incoming.request
        routes = self._routes.get(origin)
        if routes is None:
            self._routes.clear()  # Under a wildcard, there is no end to the origins.
            routes = self._routes[origin] = self._providers.guarded_routes(self._stored_variable, origin)
        if not routes:
            return []
        action = Action.http(
            request.method.decode(), origin.host, origin.port, request.target.decode("latin-1")
        )
        return token_routes.guard(action, routes)

    @classmethod
    def provider_variable(cls, secret: Secret) -> str:
        """The one whose provider's guards it gets."""
        return secret.variable

    @property
    def _stored_variable(self) -> str:
        """Not the one that an env file chose, or renaming it would shed its provider's guards."""
        return self.provider_variable(self.lender.services.catalog.get(self.secret.name))

    @property
    def _providers(self) -> Providers:
        return self.lender.services.config.providers

    def _claim_headers(self, request: Request) -> Callable[[bytes], None] | None:
        for header in self._headers:
            # The placeholder must be the whole credential. Were it swapped inside other text, a server
            # that quotes the start or end of a bad key could be walked through the value.
            scheme, space, credential = request.fields.get(header, b"").rstrip().rpartition(b" ")
            if scheme and not scheme.replace(b"-", b"").isalnum():
                continue
            if credential == self._placeholder:
                return partial(_put_after, request, header, scheme + space)
            if scheme.lower() == b"basic" and self._placeholder in (login := split_login(credential)):
                return partial(self._put_in_login, request, header, scheme + space, login)
        return None

    def _put_in_login(
        self, request: Request, header: bytes, scheme: bytes, login: list[bytes], value: bytes
    ) -> None:
        joined = b":".join(value if part == self._placeholder else part for part in login)
        _put_after(request, header, scheme, base64.b64encode(joined))

    def _claim_query(self, request: Request) -> Callable[[bytes], None] | None:
        path, _, query = request.target.partition(b"?")
        name = f"{self.secret.binding.query}=".encode()
        pairs = query.split(b"&")
        if name + self._placeholder not in pairs:
            return None

        def put(value: bytes) -> None:
            swapped = name + quote_from_bytes(value, safe="").encode()
            # Another secret may have been put in since.
            current = request.target[len(path) + 1 :].split(b"&")
            request.target = (
                path + b"?" + b"&".join(swapped if p == name + self._placeholder else p for p in current)
            )

        return put


def _put_after(request: Request, header: bytes, scheme: bytes, credential: bytes) -> None:
    request.set_header(header, scheme + credential)


def git_login(url: str, user: str, password: str) -> list[tuple[str, str]]:
    answer = f"printf 'username={user}\\npassword={password}\\n'"
    helper = f'!f() {{ if [ "$1" = get ]; then {answer}; fi; }}; f'
    # The empty helper drops the user's own for these hosts, which would save the placeholder.
    return [(f"credential.{url}.helper", value) for value in ("", helper)]


def split_login(encoded: bytes) -> list[bytes]:
    try:
        return base64.b64decode(encoded, validate=True).split(b":", 1)
    except binascii.Error:
        return []
