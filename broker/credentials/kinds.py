"""The kinds of secret that this broker knows."""

from broker.binding import Binding
from broker.credentials.aws.loan import AwsLoan
from broker.credentials.loan import Loan
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from broker.providers import Providers

KINDS: dict[str, type[Loan]] = {loan.kind: loan for loan in (TokenLoan, AwsLoan)}


def kind_named(name: str) -> type[Loan]:
    if name not in KINDS:
        raise BrokerError(f"there is no kind of secret called {name!r}; the kinds are {', '.join(KINDS)}")
    return KINDS[name]


def first_binding(kind: str, variable: str, providers: Providers) -> Binding:
    """What a new secret starts from, given the admin's own providers too."""
    provider = providers.named(variable) if kind == TokenLoan.kind else None
    return provider.binding if provider else kind_named(kind).default_binding(variable)
