"""Keys from the login that `aws sso login` keeps in a file.

An agent may be able to write that file, so only tokens are taken from it. The region, account and role
are those that were imported.
"""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import orjson

from broker.credentials.aws.calls import AwsError, Calls
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.profiles import Sso
from broker.errors import Refusal
from vault.files import write_private

_MAX_LOGIN_BYTES = 1 << 20
_TOKEN = re.compile(r"[!-~]+")
_REFRESHED_WITH = ("clientId", "clientSecret", "refreshToken")


async def key_from(sso: Sso, profile: str, calls: Calls) -> AccessKey:
    calls, path = calls._replace(region=sso.region), Path(sso.login_file)
    expired = Refusal(
        f"the SSO login has expired; a person can run `aws sso login --profile {profile}` on the host, "
        "outside fb. Then try again."
    )
    login = await asyncio.to_thread(_read, path)
    try:
        if not _is_current(login) and all(_holds(login, name) for name in _REFRESHED_WITH):
            login = await _refresh(login, calls)
            # As the AWS CLI does, since the old refresh token may no longer work for it.
            await asyncio.to_thread(write_private, path, orjson.dumps(login), overwrite=True)
        if not _is_current(login):
            raise expired
        wanted = {"accountId": sso.account, "roleName": sso.role, "accessToken": login["accessToken"]}
        found = (await calls.make("sso:GetRoleCredentials", None, **wanted))["roleCredentials"]
    except AwsError as error:
        raise (expired if error.status in (400, 401) else error) from None
    fields = {name[0].upper() + name[1:]: value for name, value in found.items()}
    return AccessKey.of(fields | {"Expiration": datetime.fromtimestamp(found["expiration"] / 1000, UTC)})


async def _refresh(login: dict[str, Any], calls: Calls) -> dict[str, Any]:
    proof = {name: login[name] for name in _REFRESHED_WITH}
    answer = await calls.make("sso-oidc:CreateToken", None, grantType="refresh_token", **proof)
    expires = datetime.now(UTC) + timedelta(seconds=answer["expiresIn"])
    tokens = {name: answer[name] for name in ("accessToken", "refreshToken") if name in answer}
    return login | tokens | {"expiresAt": f"{expires:%Y-%m-%dT%H:%M:%SZ}"}


def _read(path: Path) -> dict[str, Any]:
    try:
        # A link could name any of the user's files, which a refresh would then copy here.
        plain = path.is_file() and not path.is_symlink() and path.stat().st_size < _MAX_LOGIN_BYTES
        return dict(orjson.loads(path.read_bytes())) if plain else {}
    except (OSError, ValueError, TypeError):
        return {}


def _holds(login: dict[str, Any], name: str) -> bool:
    return isinstance(login.get(name), str) and bool(_TOKEN.fullmatch(login[name]))


def _is_current(login: dict[str, Any]) -> bool:
    try:
        expires = datetime.fromisoformat(login["expiresAt"].replace("UTC", "Z"))
        return _holds(login, "accessToken") and expires > datetime.now(UTC) + timedelta(minutes=1)
    except (KeyError, ValueError, TypeError, AttributeError):
        return False
