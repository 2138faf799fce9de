"""The placeholder keys that one loan answers to, and the real key behind each."""

from dataclasses import dataclass

from broker.binding import Secret
from broker.credentials.aws import capture, placeholders
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.placeholders import Lineage
from broker.credentials.aws.sessions import Session, sessions_of
from broker.credentials.aws.signing import EXPRESS_TOKEN, TOKEN
from broker.credentials.loan import Lender

_MAX_CAPTURED = 1024


@dataclass(eq=False)
class Identity:
    placeholder: AccessKey
    session: Session
    lineage: Lineage
    captured: AccessKey | None = None
    token_header: bytes = TOKEN

    @property
    def is_stale(self) -> bool:
        """It stands for a captured key that this loan does not hold."""
        return self.lineage.roles != () and not (self.captured and self.captured.seconds_left > 0)


class Identities:
    def __init__(self, secret: Secret, lender: Lender, default: AccessKey) -> None:
        self._secret = secret
        self._lender = lender
        self._sessions = sessions_of(secret)
        named = [
            (placeholders.for_profile(secret.name, name), one) for name, one in self._sessions.items() if name
        ]
        self._of_profiles = {
            placeholder.key_id: Identity(placeholder, session, Lineage(secret.name, session.name, ()))
            for placeholder, session in [(default, next(iter(self._sessions.values()))), *named]
        }
        self._captured: dict[bytes, Identity] = {}

    def find(self, key_id: bytes, token: bytes = b"") -> Identity | None:
        if known := self._of_profiles.get(key_id) or self._captured.get(key_id):
            return known
        placeholder = placeholders.for_token(token)
        lineage = Lineage.told_by(token) if placeholder.key_id == key_id else None
        if lineage and lineage.secret == self._secret.name and lineage.profile in self._sessions:
            return Identity(placeholder, self._sessions[lineage.profile], lineage)
        return None

    async def real_key(self, identity: Identity) -> AccessKey:
        if identity.captured and not (identity.is_stale and identity.lineage.roles):
            return identity.captured
        key = await identity.session.key(self._secret, self._lender)
        if identity.lineage.roles:
            key = await identity.session.assume(key, identity.lineage.roles, self._secret, self._lender)
            identity.captured = key
            self._keep(identity)
        return key

    def capture(self, lineage: Lineage, token_header: bytes, body: bytes) -> bytes:
        placeholder = lineage.new_placeholder()
        key, shown = capture.swap(body, placeholder)
        self._keep(Identity(placeholder, self._sessions[lineage.profile], lineage, key, token_header))
        return shown

    def _keep(self, identity: Identity) -> None:
        live = [(key_id, one) for key_id, one in self._captured.items() if not one.is_stale]
        self._captured = dict(live[-_MAX_CAPTURED:]) | {identity.placeholder.key_id: identity}


def token_header_after(operation: str) -> bytes:
    return EXPRESS_TOKEN if operation == "s3:CreateSession" else TOKEN
