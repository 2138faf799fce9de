"""The ways to import. Each shows what it will do, takes the admin's proof once, and says what is left."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import typer

from broker.errors import BrokerError
from broker.importing import documents
from broker.importing.references import listed
from broker.memory import protect_memory
from broker.notices import tell
from broker.providers import Providers
from cli import output
from cli.admin import Admin, ask
from cli.commands import aws
from cli.importing import batches, checklist, commands, discovery, logins
from cli.importing.batches import Batch
from cli.importing.files import VariableFile


class _Session:
    def __init__(self, context: typer.Context) -> None:
        protect_memory()
        self._context = context
        self.admin = Admin()
        settings = self.admin.get("/config")
        self.providers = Providers(settings["providers"])
        self.home: str = settings["user-home"] or os.path.expanduser("~")

    @cached_property
    def _stored(self) -> list[dict[str, Any]]:
        return [secret for secret in ask("secrets") if "problem" not in secret]

    def imported_before(self, batch: Batch) -> dict[str, str]:
        """The kind of each variable that is already stored from the same place."""
        return {
            secret["variable"] or secret["name"]: secret["kind"]
            for secret in self._stored
            if (secret["project"], secret["source"]) == (batch.project, batch.source)
        }

    def summary(self, batch: Batch) -> str:
        before = self.imported_before(batch)
        again = [candidate.variable for candidate in batch.candidates if candidate.variable in before]
        return batch.summary + (f"; replaces the stored {listed(again)}" if again else "")

    def prove(self) -> None:
        self.admin.prove_for(self._context)


def from_file(context: typer.Context, path: str, hosts: Sequence[str], replace: bool, yes: bool) -> None:
    session = _Session(context)
    file = VariableFile(path, session.providers, _by_variable(hosts), session.home)
    file.preview(session.imported_before(file.batch))
    _warn_about([file])
    if file.batch.candidates:
        what = output.counted(len(file.batch.candidates), "secret")
        output.confirm(f"Import {what}{', and leave references in the file' * replace}?", yes)
        session.prove()
        batches.store(session.admin, [file.batch])
        if replace:
            file.replace()
        if replace and not os.path.islink(path):
            output.say(f"`fb secret import {shlex.quote(path)} --undo` puts the values back.")
        output.say(f"Use them with `fb secret run --env-file {shlex.quote(path)} -- COMMAND`.")
    elif file.document.problems and not file.document.entries:
        raise BrokerError(f"{path} has no variable that can be read")
    else:
        output.say("Nothing here looks like a secret. End a line with `# fb: secret` to say that it is one.")
    _end_with(file.still_readable())


def undo(context: typer.Context, path: str, yes: bool) -> None:
    documents.content_of(os.path.realpath(path))  # Before anyone is asked about a file that is not there.
    admin = Admin()
    output.confirm(f"Write the values that were imported from {path} back into it, as plaintext?", yes)
    admin.prove_for(context)
    restored = admin.post("/importing/undo", {"path": os.path.abspath(path)})
    output.say(f"{path} holds the values of {listed(restored, 10)} again.")
    output.say("They stay in the vault too, until `fb secret rm`.")


def from_command(
    context: typer.Context, command: str, name: str | None, options: dict[str, Any], yes: bool
) -> None:
    session = _Session(context)
    changes = {option: value for option, value in options.items() if value}
    printed = commands.output_of(command)
    if name or changes or not commands.is_several(printed):
        candidates = [commands.one_value(printed, name, session.providers, changes)]
    else:
        candidates, settings = commands.several(printed, session.providers)
        if settings:
            output.say(f"Left out, as settings: {listed(settings, 10)}.")
        if not candidates:
            raise BrokerError("nothing in the command's output looks like a secret; name one with --name")
    batch = Batch(command, candidates)
    again = session.imported_before(batch)
    rows = ((one.variable, *batches.treatment(one, again)) for one in candidates)
    output.table(("VARIABLE", "BECOMES", "GOES TO"), rows)
    if not name:  # With a name, the person has said all that there is to confirm.
        output.confirm(f"Import {output.counted(len(candidates), 'secret')}?", yes)
    session.prove()
    batches.store(session.admin, [batch])


def from_aws(context: typer.Context, profiles: Sequence[str], name: str | None, yes: bool) -> None:
    protect_memory()
    aws.import_profiles(Admin.proven(context), profiles, name=name, yes=yes)


def discover(context: typer.Context, replace: bool, yes: bool) -> None:
    session = _Session(context)
    found = discovery.search(session.home, session.providers)
    profiles = []
    with found.going_on():
        profiles = aws.profiles_found()
    _warn_about(found.files)
    # A person's own logins come first, and so get the plain names.
    offered = [*found.others, *(file.batch for file in found.files if file.batch.candidates)]
    rows = [(f"the AWS profile {profile}", "its key, roles or SSO") for profile in profiles]
    rows += [(batch.label, session.summary(batch)) for batch in offered]
    marks = checklist.choose(rows, yes) if rows else []
    profiles = [profile for profile, on in zip(profiles, marks, strict=False) if on]
    chosen = [batch for batch, on in zip(offered, marks[len(rows) - len(offered) :], strict=True) if on]
    files = [file for file in found.files if file.batch in chosen]
    if files and not (replace or yes):
        replace = typer.confirm("Leave references in the env files, in place of the values?", True, err=True)
    if profiles or chosen:
        session.prove()
    else:
        output.say("Nothing to import.")
    if chosen:
        batches.store(session.admin, chosen)
    for file in files if replace else ():
        with found.going_on():
            file.replace()
    if profiles:
        with found.going_on():  # Its yes removes the plaintext, which --yes alone does not ask for.
            aws.import_profiles(session.admin, profiles, name=None, yes=yes and replace)
    for line in found.unsearched:
        tell(f"passed over {line}")
    advised = (
        f"{one.label}: {one.summary}; {one.advice(one.names) if one.names else 'not imported'}"
        for one in found.others
    )
    in_files = (line for file in found.files for line in file.still_readable())
    if not _end_with([*in_files, *advised, *found.left, *logins.other_files(session.home)]):
        output.say("No plaintext is left in the places that fb searched.")


def _by_variable(options: Sequence[str]) -> dict[str, list[str]]:
    hosts: dict[str, list[str]] = {}
    for option in options:
        variable, named, host = option.partition("=")
        if not named:
            raise BrokerError(f"for a file, say whose host it is: --host VARIABLE={option}")
        hosts.setdefault(variable, []).append(host)
    return hosts


def _warn_about(files: Iterable[VariableFile]) -> None:
    sys.stdout.flush()
    for file in files:
        for warning in file.warnings():
            tell(f"{file.path}: {warning}")


def _end_with(still_readable: Iterable[str]) -> bool:
    lines = [f"  {line}" for line in still_readable]
    if lines:
        output.say("", "Still readable as plaintext:", *lines)
    return bool(lines)
