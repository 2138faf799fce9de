"""The kinds of secret that this broker knows."""

from broker.credentials.aws.loan import AwsLoan
from broker.credentials.loan import Loan
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError

KINDS: dict[str, type[Loan]] = {loan.kind: loan for loan in (TokenLoan, AwsLoan)}


def kind_named(name: str) -> type[Loan]:
    if name not in KINDS:
        raise BrokerError(f"there is no kind of secret called {name!r}; the kinds are {', '.join(KINDS)}")
    return KINDS[name]
