"""The variables that send a child's traffic through the proxy, and make it trust the local CA."""

import re
from collections.abc import Mapping

from broker.credentials.loan import AGENT_SOCKET, PROXY_PORT
from broker.credentials.postgres.loan import LIBPQ_VARIABLES, PostgresLoan
from broker.credentials.ssh import front as ssh_front
from broker.door.wire import EXTRA_CA_VARIABLES, REPLACING_CA_VARIABLES
from broker.errors import BrokerError
from broker.home import Home
from broker.hosts import is_loopback
from broker.leases import Lease
from broker.roots import Bundles, system_roots

# Clients disagree on which case wins, so both are set.
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
_RIVAL_PROXY_VARIABLES = (
    "ALL_PROXY",
    "all_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "CARGO_HTTP_PROXY",
)
LOOPBACK = "localhost,127.0.0.1,::1"
_LEASE_URL = re.compile(r"http://fb:([0-9a-f]+)@.*")
# What fb sets itself, and what would load other code into the command or tell it another home.
_RESERVED = re.compile(
    "ld_(preload|audit|library_path)|(dyld|git_config|git_ssl|git_http_proxy)_.*|fb_(home|thread|door).*"
    "|(https?|all|no)_proxy|path|home|node_use_env_proxy|"
    + "|".join((*_RIVAL_PROXY_VARIABLES, *REPLACING_CA_VARIABLES, *EXTRA_CA_VARIABLES)),
    re.IGNORECASE,
)

Variables = dict[str, str | None]  # None removes one


def is_reserved(variable: str) -> bool:
    """Whether an env file must not set it."""
    return bool(_RESERVED.fullmatch(variable))


def enclosing_token(inherited: Mapping[str, str]) -> str:
    """The token of the lease that the caller already runs under, if any."""
    match = _LEASE_URL.fullmatch(inherited.get("HTTPS_PROXY", ""))
    return match[1] if match else ""


def for_lease(
    lease: Lease, port: int, home: Home, bundles: Bundles, inherited: Mapping[str, str]
) -> Variables:
    def filled_in(value: str) -> str:
        if value.startswith(AGENT_SOCKET):
            return ssh_front.path_for_child(lease, home) + value.removeprefix(AGENT_SOCKET)
        return value.replace(PROXY_PORT, str(port))

    of_loans = _secret_variables(lease, inherited) | _git_variables(lease, port, inherited)
    return (
        {name: value and filled_in(value) for name, value in of_loans.items()}
        | _proxy_variables(lease, port)
        | _trust_variables(bundles, inherited)
    )


def _secret_variables(lease: Lease, inherited: Mapping[str, str]) -> Variables:
    variables: Variables = {}
    owners: dict[str, str] = {}
    own_variables = {loan.secret.variable for loan in lease.loans.values()}
    databases = sum(loan.secret.kind == PostgresLoan.kind for loan in lease.loans.values())
    for name, loan in lease.loans.items():
        for variable, value in loan.environment(inherited).items():
            if variable in own_variables and variable != loan.secret.variable:
                continue  # An alias yields to the secret of that very name.
            if databases > 1 and variable in LIBPQ_VARIABLES and variable not in own_variables:
                value = None  # A plain `psql` must not pick one of them by chance.
            if (
                value is not None
                and owners.setdefault(variable, name) != name
                and variables[variable] != value
            ):
                raise BrokerError(
                    f"{owners[variable]} and {name} both set {variable}; choose one with -s NAME"
                )
            variables[variable] = value
    return variables


def _git_variables(lease: Lease, port: int, inherited: Mapping[str, str]) -> Variables:
    by_key: dict[str, list[str]] = {}
    for key, value in (setting for loan in lease.loans.values() for setting in loan.git_settings()):
        # For git, an empty value drops those before it. Leaving them out keeps the environment small.
        by_key[key] = [*by_key.get(key, ()), value] if value else [value]
    settings = [(key, value) for key, values in by_key.items() for value in values]
    settings.append((f"credential.http://127.0.0.1:{port}.helper", ""))  # or git would save the proxy login
    count = inherited.get("GIT_CONFIG_COUNT", "")
    first = int(count) if re.fullmatch("[0-9]{1,6}", count) else 0
    variables: Variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _proxy_variables(lease: Lease, port: int) -> Variables:
    # An inherited NO_PROXY could send a bound host around the broker, so it is always replaced.
    loans = lease.loans.values()
    hosts = (origin.host for loan in loans for origin in loan.secret.binding.origins if loan.covers(origin))
    direct = None if any(map(is_loopback, hosts)) else LOOPBACK
    return {
        **dict.fromkeys(_PROXY_VARIABLES, f"http://fb:{lease.token}@127.0.0.1:{port}"),
        **dict.fromkeys(_RIVAL_PROXY_VARIABLES),
        "NO_PROXY": direct,
        "no_proxy": direct,
        "NODE_USE_ENV_PROXY": "1",
        "GIT_HTTP_PROXY_AUTHMETHOD": "basic",
    }


def _trust_variables(bundles: Bundles, inherited: Mapping[str, str]) -> Variables:
    usual = inherited.get("SSL_CERT_FILE") or system_roots()
    roots = {name: inherited.get(name) or usual for name in REPLACING_CA_VARIABLES}
    roots |= {name: inherited.get(name, "") for name in EXTRA_CA_VARIABLES}
    extended = {path: bundles.extending(path) for path in set(roots.values())}
    return {name: extended[path] for name, path in roots.items()}
