"""A GitHub App's installation tokens, narrowed to some repositories and permissions."""

import asyncio
import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from cryptography.hazmat.primitives.asymmetric import rsa

from broker.binding import Binding, Secret
from broker.credentials import private_keys
from broker.credentials.loan import random_text
from broker.credentials.minted.calls import Calls, origin_of
from broker.credentials.minted.loan import MintedLoan
from broker.credentials.minted.supply import Minted, Supply
from broker.errors import BrokerError
from broker.proxy.upstream import Unreachable

_HOSTS = ("api.github.com", "uploads.github.com", "github.com")
_REPOSITORY = re.compile(r"[A-Za-z0-9][\w-]{0,99}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
_PERMISSION = re.compile(r"[a-z_]{1,64}=(read|write|admin)")
_MAX_REPOSITORIES = 500  # GitHub's own limit
_SECONDS = 3600  # what an installation token lasts
_ADVICE = {
    401: "check --app-id, the private key and this machine's clock",
    403: "the installation is suspended, or over its rate limit",
    404: "the app is not installed for that repository",
    422: "the installation lacks one of these repositories or permissions",
}


class GitHubAppLoan(MintedLoan):
    kind = "github-app"
    settings = frozenset({"app_id", "installation", "repositories", "permissions", "api_url"})

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        return Binding(hosts=_HOSTS, used_by=("gh", "git"))

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        if not isinstance(private_keys.load(value := private_keys.tidy(typed)), rsa.RSAPrivateKey):
            raise BrokerError("a GitHub App's key is RSA: pipe in the .pem file from the app's settings")
        return value

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        super().check(name, value, binding)
        if not (binding.app_id and binding.repositories and binding.permissions):
            raise BrokerError(
                "a github-app secret needs --app-id ID, --repository OWNER/NAME and --permission NAME=LEVEL"
            )
        if not all(map(_REPOSITORY.fullmatch, binding.repositories)):
            raise BrokerError("--repository is OWNER/NAME")
        owners = {repository.partition("/")[0].lower() for repository in binding.repositories}
        if len(owners) > 1 or len(binding.repositories) > _MAX_REPOSITORIES:
            raise BrokerError(f"a token covers up to {_MAX_REPOSITORIES} repositories, all of one owner")
        if not all(map(_PERMISSION.fullmatch, binding.permissions)):
            raise BrokerError("--permission is NAME=read, NAME=write or NAME=admin, such as contents=read")
        origin_of(_api_url(binding))

    @classmethod
    def new_supply(cls, secret: Secret) -> Supply:
        one = secret.binding
        terms = (_api_url(one), one.app_id, one.installation, one.repositories, one.permissions)
        return Supply(secret, _mint, terms, "")

    def new_placeholders(self) -> dict[str, str]:
        return {"token": "ghs_" + random_text(36)}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        provider = self._providers.named(variable := self.provider_variable(self.secret))
        read_by_clients = (variable, *(provider.also_sets if provider else ()))
        return dict.fromkeys([self.secret.variable, *read_by_clients], self.placeholders["token"])

    @classmethod
    def provider_variable(cls, secret: Secret) -> str:
        """Whatever the secret is called, its tokens are GitHub's, and get that provider's guards."""
        hosted = any(host in _HOSTS or host.endswith(".ghe.com") for host in secret.binding.hosts)
        return "GITHUB_TOKEN" if hosted else "GH_ENTERPRISE_TOKEN"


def _api_url(binding: Binding) -> str:
    """GitHub's own clouds have an `api.` host. A company's server has the API under a path."""
    if binding.api_url:
        return binding.api_url.rstrip("/")
    if "github.com" in binding.hosts:
        return f"https://{_HOSTS[0]}"
    api = next((origin.url for origin in binding.origins if origin.host.startswith("api.")), None)
    return api or f"{binding.origins[0].url}/api/v3"


async def _mint(calls: Calls, _refresh_token: str) -> Minted:
    binding = calls.secret.binding
    assertion = await asyncio.to_thread(_assertion, calls.secret)
    headers = {"Authorization": f"Bearer {assertion}", "Accept": "application/vnd.github+json"}

    async def call(method: str, path: str, **body: Any) -> dict[str, Any]:
        status, fields = await calls.make(method, _api_url(binding) + path, headers, **body)
        if status not in (200, 201):
            advice = f": {_ADVICE[status]}" if status in _ADVICE else ""
            failure = Unreachable if status >= 500 else BrokerError
            raise failure(f"no token was minted for {calls.secret.name}; GitHub answered {status}{advice}")
        return fields

    installation = binding.installation
    if installation is None:
        installation = (await call("GET", f"/repos/{binding.repositories[0]}/installation")).get("id")
    if not isinstance(installation, int):
        raise BrokerError(f"GitHub named no installation for {calls.secret.name}; give --installation ID")
    narrowing = {
        "repositories": [repository.partition("/")[2] for repository in binding.repositories],
        "permissions": dict(permission.split("=") for permission in binding.permissions),
    }
    minted = await call("POST", f"/app/installations/{installation}/access_tokens", json=narrowing)
    return Minted(minted.get("token"), _seconds_left(minted.get("expires_at")))


def _seconds_left(expires_at: object) -> float:
    """A time that has passed says that our clock is off, and not that the token is dead."""
    try:
        left = datetime.fromisoformat(str(expires_at)).timestamp() - time.time()
    except ValueError:
        return _SECONDS
    return left if 0 < left < _SECONDS else _SECONDS


def _assertion(secret: Secret) -> str:
    import jwt  # Slow to import.

    key, now = private_keys.load(secret.value, checked_before=True), int(time.time())
    # A minute back and nine ahead: GitHub takes at most ten, by its own clock.
    claims = {"iat": now - 60, "exp": now + 540, "iss": secret.binding.app_id}
    return jwt.encode(claims, jwt.Key.load(key, "RS256"), "RS256")
