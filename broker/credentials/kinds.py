"""The kinds of secret that this broker knows."""

from collections.abc import Mapping
from typing import Any

from broker.binding import Binding
from broker.credentials.aws.loan import AwsLoan
from broker.credentials.loan import Loan
from broker.credentials.minted.github_app import GitHubAppLoan
from broker.credentials.minted.oauth import OAuthLoan
from broker.credentials.postgres.loan import PostgresLoan
from broker.credentials.ssh.loan import SshLoan
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from broker.providers import Providers

KINDS: dict[str, type[Loan]] = {
    loan.kind: loan for loan in (TokenLoan, AwsLoan, OAuthLoan, GitHubAppLoan, SshLoan, PostgresLoan)
}
_SETTINGS = frozenset().union(*(loan.settings for loan in KINDS.values()))
# Where the option is not the field's name.
_OPTIONS = {
    "pins": "inject-into",
    "host_keys": "known-hosts",
    "signs_commits": "sign-commits",
    "scopes": "scope",
    "token_params": "token-param",
    "repositories": "repository",
    "permissions": "permission",
}


def kind_named(name: str) -> type[Loan]:
    if name not in KINDS:
        raise BrokerError(f"there is no kind of secret called {name!r}; the kinds are {', '.join(KINDS)}")
    return KINDS[name]


def first_binding(kind: str, variable: str, providers: Providers) -> Binding:
    """What a new secret starts from, given the admin's own providers too."""
    provider = providers.named(variable) if kind == TokenLoan.kind else None
    return provider.binding if provider else kind_named(kind).default_binding(variable)


def settled(kind: str, name: str, value: bytes, binding: Binding, changes: Mapping[str, Any]) -> Binding:
    """The binding to seal with this value, given one that has the admin's changes. Raises BrokerError."""
    loan = kind_named(kind)
    if alien := sorted(field for field in _SETTINGS - loan.settings if getattr(binding, field)):
        option = _OPTIONS.get(alien[0], alien[0].replace("_", "-"))
        raise BrokerError(f"--{option} does not apply to a secret of kind {kind}")
    completed = loan.completed(binding, value)
    for field, option in (("hosts", "--host"), ("client_id", "--client-id")):
        if changes.get(field) and getattr(completed, field) != getattr(binding, field):
            raise BrokerError(f"{option} differs from what the value itself says; store another value")
    loan.check(name, value, completed)
    return completed
