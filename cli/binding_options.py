"""The options that `fb secret set` and `fb secret bind` share: each is one part of a binding."""

import inspect
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import wraps
from typing import Annotated, Any, Literal

import typer

from broker.errors import BrokerError
from cli import pinning

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PERIODS = {"s": "second", "sec": "second", "m": "minute", "min": "minute", "h": "hour", "d": "day"}
_LIFETIME, _SSH, _OAUTH, _APP = "Lifetime", "For ssh-key", "For oauth", "For github-app"


def _option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


Text = str | None
Texts = list[str] | None


@dataclass(frozen=True)
class Options:
    hosts: Annotated[Texts, _option("--host", "HOST[:PORT]", "Where it may go. Repeat for several.")] = None
    header: Annotated[
        Text, _option("--header", "NAME", "The header that carries it, if not Authorization.")
    ] = None
    query: Annotated[Text, _option("--query", "NAME", "The query parameter that carries it.")] = None
    used_by: Annotated[
        Texts, _option("--used-by", "PROGRAM", "A program that gets it without -s. Repeat for several.")
    ] = None
    access: Annotated[
        Literal["full", "ask-writes", "read-only"] | None,
        _option("--access", None, "For aws: a limit on operations."),
    ] = None
    pins: Annotated[
        Texts,
        _option(
            "--inject-into",
            "PATTERN",
            "A command that gets the value itself, such as 'migrate up *'. Repeat for several.",
        ),
    ] = None
    inject_as: Annotated[
        Literal["env", "file"] | None,
        _option("--inject-as", None, "file: the variable holds the path of a private file in memory."),
    ] = None
    expires: Annotated[
        Text, _option("--expires", "WHEN", "8h, 30d, 2031-03-01, 2031-03-01T17:00 or never.", _LIFETIME)
    ] = None
    rate: Annotated[
        Text, _option("--rate-limit", "COUNT/PERIOD", "Such as 100/minute, or none.", _LIFETIME)
    ] = None
    signs_commits: Annotated[
        bool | None, _option("--sign-commits/--no-sign-commits", None, "Let it sign for git.", _SSH)
    ] = None
    known_hosts: Annotated[
        Text, _option("--known-hosts", "FILE", "Where the hosts' keys are, if not in ~/.ssh.", _SSH)
    ] = None
    token_url: Annotated[Text, _option("--token-url", "URL", "The token endpoint.", _OAUTH)] = None
    client_id: Annotated[Text, _option("--client-id", "ID", "The client's ID.", _OAUTH)] = None
    client_auth: Annotated[
        Literal["basic", "body"] | None,
        _option("--client-auth", None, "Where the client secret travels. By default, basic.", _OAUTH),
    ] = None
    scopes: Annotated[
        Texts, _option("--scope", "SCOPE", "A scope to ask for. Repeat for several.", _OAUTH)
    ] = None
    token_params: Annotated[
        Texts, _option("--token-param", "NAME=VALUE", "A further parameter, such as audience.", _OAUTH)
    ] = None
    app_id: Annotated[Text, _option("--app-id", "ID", "The app's ID or client ID.", _APP)] = None
    repositories: Annotated[
        Texts, _option("--repository", "OWNER/NAME", "What its tokens cover. Repeat for several.", _APP)
    ] = None
    permissions: Annotated[
        Texts, _option("--permission", "NAME=LEVEL", "Such as contents=read. Repeat for several.", _APP)
    ] = None
    installation: Annotated[
        int | None, _option("--installation", "ID", "By default, the one for the first repository.", _APP)
    ] = None
    api_url: Annotated[Text, _option("--api-url", "URL", "By default, it follows from the hosts.", _APP)] = (
        None
    )

    def changes(self, kind: str | None, hosts_so_far: list[str], yes: bool) -> dict[str, Any]:
        """As the broker takes them. What was not given is None."""
        changes = {name: item for name, item in asdict(self).items() if name != "known_hosts"}
        for name in ("hosts", "scopes", "token_params"):  # An empty one alone removes them all.
            changes[name] = changes[name] and list(filter(None, changes[name]))
        changes["pins"] = pinning.wanted_pins(self.pins, yes)
        changes["expires"] = None if self.expires is None else moment_of(self.expires, time.time())
        changes["rate"] = None if self.rate is None else _rate_of(self.rate)
        if kind == "ssh-key" and (self.hosts or self.known_hosts):
            from cli import ssh_keys  # Slow to import.

            hosts = changes["hosts"] if self.hosts else hosts_so_far
            changes["host_keys"] = ssh_keys.host_keys(hosts, self.known_hosts)
        elif self.known_hosts:
            raise BrokerError("--known-hosts is for --kind ssh-key")
        return changes


def taken_by(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so this puts them in place of the command's parameter `options`."""
    shared, own = inspect.signature(Options).parameters, inspect.signature(command).parameters

    @wraps(command)
    def with_options(**given: Any) -> None:
        options = Options(**{name: given.pop(name) for name in shared})
        command(options=options, **given)

    spliced = [one for name in own for one in (shared.values() if name == "options" else [own[name]])]
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in spliced]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_options


def moment_of(text: str, now: float) -> int:
    """0 for never. A date means its start, and a time without a zone is local."""
    if text == "never":
        return 0
    if span := re.fullmatch(r"([1-9][0-9]{0,5})([smhdw])", text):
        return int(now) + int(span[1]) * _SECONDS[span[2]]
    try:
        moment = int(datetime.fromisoformat(text).timestamp())
    except (ValueError, OverflowError):
        raise BrokerError("--expires is a span (8h, 30d), a date (2031-03-01), a time, or never") from None
    if moment <= now:
        raise BrokerError(f"--expires {text} has passed already")
    return moment


def _rate_of(text: str) -> str:
    count, _, period = text.partition("/")
    return "" if text == "none" else f"{count}/{_PERIODS.get(period, period)}"
