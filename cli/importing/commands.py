"""Taking values from another manager's command, without showing them."""

import subprocess
from collections.abc import Mapping
from typing import Any

from broker.binding import VARIABLE
from broker.credentials.token import TokenLoan
from broker.errors import BrokerError
from broker.importing import documents
from broker.importing.classifying import Candidate, candidates_in, classify
from broker.providers import Providers
from vault.limits import MAX_VALUE_BYTES

_NEEDS_NAME = "the command's output is not a list of variables; say what to call it with --name NAME"


def output_of(command: str) -> bytes:
    """It keeps the terminal, for a prompt of its own."""
    with subprocess.Popen(["/bin/sh", "-c", command], stdout=subprocess.PIPE) as child:
        assert child.stdout
        printed = child.stdout.read(MAX_VALUE_BYTES + 1)
        if len(printed) > MAX_VALUE_BYTES:
            child.kill()
            raise BrokerError(f"the command printed more than the limit of {MAX_VALUE_BYTES >> 20} MiB")
    if child.returncode:
        raise BrokerError(f"the command failed with status {child.returncode}, so nothing was imported")
    if not printed.strip():
        raise BrokerError("the command printed nothing, so nothing was imported")
    return printed


def one_value(
    printed: bytes, name: str | None, providers: Providers, changes: Mapping[str, Any]
) -> Candidate:
    try:
        value = TokenLoan.from_input(printed).decode()
    except UnicodeDecodeError:
        raise BrokerError("the output is not text; pipe it into `fb secret set NAME` instead") from None
    provider = providers.recognising(value)
    name = name or (provider.names[0] if provider else None)
    if name is None:
        raise BrokerError(_NEEDS_NAME)
    if not VARIABLE.fullmatch(name):
        raise BrokerError("--name needs a variable's name: letters, digits and _")
    return classify(name, value, providers, {}, changes)


def is_several(printed: bytes) -> bool:
    """One line is always one value: `c2VjcmV0==` would otherwise be shown as a variable's name."""
    return b"\n" in printed.strip() or printed.lstrip().startswith(b"{")


def several(printed: bytes, providers: Providers) -> tuple[list[Candidate], list[str]]:
    """The secrets of an env or JSON export, and the variables that are only settings."""
    document = documents.parse(printed, "the output")
    if document.problems:
        raise BrokerError(f"{_NEEDS_NAME} ({document.problems[0]})")
    candidates = candidates_in(document, providers, {})
    taken = {entry.variable for candidate in candidates for entry in candidate.entries}
    return candidates, [variable for variable in document.effective if variable not in taken]
