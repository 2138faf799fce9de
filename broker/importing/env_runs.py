"""`fb secret run --env-file`: what a person has to be asked about the file, once, and remembering a yes."""

import asyncio
import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from broker.binding import Consent, Secret
from broker.core import Broker
from broker.credentials.limits import unexpired
from broker.door.wire import MAX_ENV_FILE_BYTES
from broker.errors import BrokerError
from broker.importing import aws_keys, documents, references
from broker.importing.projects import Place, place_of_file, place_of_folder
from broker.injection import pins
from broker.injection.choosing import Injection
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.policy.context import is_within
from broker.policy.decision import Decision
from broker.policy.redaction import redact
from broker.secret_changes import publish
from broker.services import Services
from broker.threads.files import read_plain
from broker.threads.kit import HIDDEN_NOTICE
from vault import bulk

_MAX_CONSENTS = 32  # for one secret; the oldest go
_MAX_SHOWN_COMMAND = 200
# Shown first, so that no run of harmless settings can push them out of a person's sight.
_STEERING = re.compile(
    r"OPT|PATH|LIB|HOME|CONFIG|ENV|SHELL|STARTUP|REQUIRE|PROXY|CERT|HOST|UR[LI]|ENDPOINT", re.I
)


class Question(NamedTuple):
    decision: Decision
    consents: list[tuple[str, Consent]]  # what a yes adds, to which secret


@dataclass(frozen=True)
class EnvRun:
    place: Place  # of the command
    settings: dict[str, str]
    references: dict[str, str]
    notices: list[str]

    @classmethod
    def read(
        cls, services: Services, place: Place, path: str, sent: bytes, folders: Sequence[str]
    ) -> "EnvRun":
        """`folders` are the thread's, if the caller is in one."""
        name = os.path.basename(path)
        if name == references.THREAD_FILE and os.path.dirname(path) in folders:
            # The lock covers this file. The caller has the same from the thread's start.
            sent = read_plain(path, MAX_ENV_FILE_BYTES) or sent
        elif folders and sent == HIDDEN_NOTICE.encode():
            raise BrokerError(f"{name} is hidden from this thread, which can use only its folder's own .env")
        # The file's project only helps to find its secrets. A grant is for the command's project.
        of_file = place_of_file(path, services.user_home)
        resolved, missing = references.resolve(services, documents.parse(sent, name), of_file, name)
        if missing:
            raise BrokerError(f"{missing[0]}; `fb secret list` shows the names")
        return cls(place, *resolved)

    def secrets(self, services: Services) -> list[Secret]:
        referred = self.references.items()
        return [unexpired(services.catalog.get(name)).seen_as(variable) for variable, name in referred]

    def about_references(self, services: Services, caller: Caller, program: str) -> Question | None:
        """One question for all the references that nothing grants. A rule about a secret outranks it."""
        consents = []
        for variable, name in self.references.items():
            use = Action.secret(name, program)._replace(default="ask")
            decision = services.gate.decide(caller, use)
            if (
                decision.effect == "ask"
                and not decision.hits
                and not self._grants(services, caller, variable)
            ):
                consents.append((name, Consent(self.place.project, variable)))
        if not consents:
            return None
        named = (name if name == one.variable else f"{name} as {one.variable}" for name, one in consents)
        action = Action.secret(", ".join(named), program)._replace(default="ask", path=self.place.project)
        why = "an env file refers to it, and nothing grants it here. A yes lasts, for this project"
        return Question(services.gate.decide(caller, action)._replace(reason=why, lasts=True), consents)

    async def about_injection(
        self, services: Services, caller: Caller, injection: Injection, command: Sequence[str]
    ) -> Question | None:
        """One question for all the values, and for the settings, which can steer the program."""
        stored = [services.catalog.get(secret.name) for secret in injection.secrets]
        as_pinned = all(action.default == "allow" for action in injection.actions)
        as_stored = all(
            variable in aws_keys.variables_of(services.catalog.get(name))
            for variable, name in self.references.items()
        )
        if as_pinned and as_stored and not self.settings:
            return None
        words = (injection.program, *command[1:])
        program = await asyncio.to_thread(pins.new_pin, "program", injection.program, ())
        # Those that -s adds count too.
        given = sorted((secret.variable, secret.name) for secret in injection.secrets)
        facts = (
            self.place,
            bool(caller.thread),
            words,
            program.digest,
            given,
            self.references,
            self.settings,
        )
        digest = hashlib.sha256(orjson.dumps(facts, default=list, option=orjson.OPT_SORT_KEYS)).hexdigest()
        if all(any(one.digest == digest for one in secret.binding.consents) for secret in stored):
            return None
        shown = redact(shlex.join(words))[:_MAX_SHOWN_COMMAND]
        consents = [
            (one.name, Consent(self.place.project, one.variable, shown, digest)) for one in injection.secrets
        ]
        names = ", ".join(name if name == variable else f"{name} as {variable}" for variable, name in given)
        ordered = sorted(self.settings.items(), key=lambda pair: not _STEERING.search(pair[0]))
        settings = ["with", *map("=".join, ordered)] if ordered else []
        action = Action.injection(names, [*words, *settings], pinned=False)._replace(path=digest)
        why = (
            "the command gets the value itself. A yes lasts until the command or the file's variables change"
        )
        return Question(services.gate.decide(caller, action)._replace(reason=why, lasts=True), consents)

    def _grants(self, services: Services, caller: Caller, variable: str) -> bool:
        secret, project = services.catalog.get(self.references[variable]), self.place.project
        if (
            caller.thread
        ):  # It was lent what its own .env names, and must not help itself to .env.production's.
            return Consent(project, variable) in secret.binding.consents
        return references.is_granted(secret, variable, project)


def place_of_caller(services: Services, cwd: str, folders: Sequence[str]) -> Place:
    """A caller in a thread names its folder itself, so only one within the thread's counts."""
    real = os.path.realpath(cwd)
    if folders and not any(is_within(real, os.path.realpath(folder)) for folder in folders):
        real = folders[0]
    return place_of_folder(real, services.user_home)


async def remember(broker: Broker, caller: Caller, questions: Sequence[Question]) -> None:
    """Seal a person's yes in the bindings. An answer that became a rule has its own lifetime."""
    gate = broker.services().gate
    given = [
        pair
        for question in questions
        if gate.decide(caller, question.decision.action).effect == "ask"
        for pair in question.consents
    ]
    if not given:
        return
    async with broker.changing:
        services = broker.services()
        bindings = {name: services.catalog.get(name).binding for name, _ in given}
        for name, consent in given:
            kept = [one for one in bindings[name].consents if one != consent]
            bindings[name] = replace(bindings[name], consents=(*kept, consent)[-_MAX_CONSENTS:])
        as_json = {name: binding.to_json() for name, binding in bindings.items()}
        async with services.audit.change("secret consent", secrets=list(bindings)):
            for record in await asyncio.to_thread(bulk.bind_many, broker.vault, as_json):
                publish(broker, record)
