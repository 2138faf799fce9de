"""Placeholder keys for profiles and for captured keys. They are worth nothing outside a lease. No I/O."""

import base64
import hashlib
import secrets
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.profiles import Role

_TOKEN_PREFIX = b"fb1"
_MAX_ROLES = 8


class Lineage(NamedTuple):
    """Where a captured key came from. Its placeholder's session token spells this out.

    The AWS CLI keeps assumed roles in a cache that outlives the lease. A later lease reads the lineage and
    assumes the roles anew. That needs no proof, since the child could ask for the same itself.
    """

    secret: str
    profile: str
    roles: tuple[Role, ...] | None  # None if it cannot be had again

    def new_placeholder(self) -> AccessKey:
        roles = self.roles and [role.model_dump(exclude_none=True) for role in self.roles]
        told = orjson.dumps([self.secret, self.profile, roles, secrets.token_hex(8)])
        return for_token(_TOKEN_PREFIX + base64.b64encode(told))

    def after(self, operation: str, parameters: Mapping[str, str]) -> "Lineage":
        """Any parameter that `Role` lacks, such as a session policy, makes it unrepeatable."""
        given = {name: value for name, value in parameters.items() if name not in ("Action", "Version")}
        repeatable = operation == "sts:AssumeRole" and self.roles is not None
        return self._replace(roles=_roles([*(self.roles or ()), given]) if repeatable else None)

    @classmethod
    def told_by(cls, token: bytes) -> "Lineage | None":
        try:
            secret, profile, roles, _ = orjson.loads(base64.b64decode(token.removeprefix(_TOKEN_PREFIX)))
            return cls(str(secret), str(profile), _roles(roles or ()))
        except (ValueError, TypeError):
            return None


def for_profile(secret: str, profile: str) -> AccessKey:
    """The same in every lease, so that all share one generated file."""
    return _derived(b"AKIA", orjson.dumps([secret, profile]), b"")


def for_token(token: bytes) -> AccessKey:
    return _derived(b"ASIA", token, token)


def _derived(prefix: bytes, seed: bytes, token: bytes) -> AccessKey:
    digest = hashlib.sha512(seed).digest()
    return AccessKey(prefix + base64.b32encode(digest[:10]), digest[10:30].hex().encode(), token, None)


def _roles(given: Iterable[object]) -> tuple[Role, ...] | None:
    try:
        roles = tuple(map(Role.model_validate, given))
    except ValidationError:
        return None
    return roles if 0 < len(roles) <= _MAX_ROLES and not any(role.SerialNumber for role in roles) else None
