"""What an env file means for a command: its settings, and the secrets that it refers to.

An agent may have written the file, so nothing in it grants anything. `is_granted` says what does.
"""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from broker.binding import Consent, Secret
from broker.catalog import Catalog
from broker.child_environment import is_reserved
from broker.door.wire import MAX_ENV_FILE_BYTES
from broker.errors import BrokerError
from broker.importing import aws_keys, documents
from broker.importing.entries import Document, Entry
from broker.importing.projects import Place, place_of_file
from broker.importing.recognising import is_secret
from broker.threads.files import read_plain

if TYPE_CHECKING:
    from broker.services import Services

THREAD_FILE = ".env"
_MAX_NOTICES = 10
_MAX_SETTING_BYTES = 100_000  # The kernel takes a little more for one variable.


class Resolved(NamedTuple):
    settings: dict[str, str]
    references: dict[str, str]  # each variable's secret, by name
    notices: list[str]


def was_imported(secret: Secret, variable: str, project: str, source: str | None = None) -> bool:
    """Whether the admin imported it for this project as this variable; given `source`, from that file."""
    binding = secret.binding
    own = binding.project == project and variable in aws_keys.variables_of(secret)
    return own and source in (None, binding.source)


def is_granted(secret: Secret, variable: str, project: str, source: str | None = None) -> bool:
    return (
        was_imported(secret, variable, project, source)
        or Consent(project, variable) in secret.binding.consents
    )


def resolve(services: "Services", document: Document, place: Place, name: str) -> tuple[Resolved, list[str]]:
    """Also returns the references to secrets that do not exist. Nothing here is granted yet."""
    catalog, providers = services.catalog, services.config.providers
    imported = {
        variable: secret
        for secret in catalog.of_project(place.project)
        if secret.binding.source == place.path
        for variable in aws_keys.variables_of(secret)
    }
    resolved, missing = Resolved({}, {}, [f"{name}: {problem}" for problem in document.problems]), []
    still_plain = []
    for variable, entry in document.effective.items():
        where = f"{name}, line {entry.line}"
        if is_reserved(variable):
            resolved.notices.append(f"{where}: {variable} is left out, since an env file cannot set it")
        elif entry.reference is not None:
            if secret := _referred_to(catalog, entry, place):
                resolved.references[variable] = secret.name
            else:
                missing.append(f"{where}: {variable} refers to a secret that is not in the vault")
        elif variable in imported and entry.value and entry.declared != "setting":
            # Never compared with the stored value: that would let a writer of the file test guesses.
            resolved.references[variable] = imported[variable].name
            still_plain.append(variable)
        elif is_secret(entry, providers):
            remedy = f"run `fb secret import {name}`, or end the line with `# fb: setting`"
            resolved.notices.append(f"{where}: {variable} looks like a secret and is left out; {remedy}")
        elif len(entry.value.encode()) > _MAX_SETTING_BYTES:
            resolved.notices.append(f"{where}: {variable} is left out, since it is too long for a variable")
        else:
            resolved.settings[variable] = entry.value
    if still_plain:
        resolved.notices.append(
            f"{name} still holds a value for {listed(still_plain)}, and the vault's is used instead;"
            f" `fb secret import {name} --replace` moves it in"
        )
    return resolved._replace(notices=_shortened(resolved.notices, name)), missing


def for_thread(services: "Services", folder: str) -> Resolved:
    """The folder's .env, with only the references that are granted. Run it off the event loop."""
    path = f"{folder}/{THREAD_FILE}"
    content = read_plain(path, MAX_ENV_FILE_BYTES)
    if content is None:
        unread = os.path.lexists(path) and not os.path.isdir(path)  # A folder is a Python environment.
        return Resolved(
            {}, {}, [f"{THREAD_FILE} is left out: it is a link, too large or unreadable"] * unread
        )
    try:
        document = documents.parse(content, THREAD_FILE)
    except BrokerError as error:
        return Resolved({}, {}, [str(error)])
    place = place_of_file(path, services.user_home)
    (settings, references, notices), missing = resolve(services, document, place, THREAD_FILE)
    granted = {
        variable: name
        for variable, name in references.items()
        if (secret := services.catalog.find(name)) and is_granted(secret, variable, *place)
    }
    if withheld := [variable for variable in references if variable not in granted]:
        notices.append(
            f"{THREAD_FILE}: {listed(withheld)} left out, as not imported from this file;"
            f" `fb secret run --env-file {THREAD_FILE} true` asks a person once"
        )
    return Resolved(settings, granted, notices + _shortened(missing, THREAD_FILE))


def listed(names: Iterable[str], limit: int = 5) -> str:
    every = list(names)
    return ", ".join(every[:limit]) + (f" and {len(every) - limit:,} more" if len(every) > limit else "")


def _referred_to(catalog: Catalog, entry: Entry, place: Place) -> Secret | None:
    return catalog.find(catalog.meant_in(place.project, entry.reference or "", place.path))


def _shortened(notices: list[str], name: str) -> list[str]:
    more = len(notices) - _MAX_NOTICES
    return notices if more <= 0 else [*notices[:_MAX_NOTICES], f"{name}: and {more:,} more such lines"]
