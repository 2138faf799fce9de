"""Replacing an IAM user's access key.

A sealed journal holds the old key, and the new one from the moment that IAM has made it. Every later
step can be repeated, so a rotation that was cut off is simply run again.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from broker import secret_changes
from broker.binding import Secret
from broker.core import Broker
from broker.credentials.aws import profiles, successors
from broker.credentials.aws.calls import DEFAULT_REGION, AwsError, Calls
from broker.credentials.aws.keys import AccessKey
from broker.errors import BrokerError
from broker.proxy.upstream import Unreachable

_WHO = {"program": "fb secret rotate"}
_PAUSE_SECONDS = 1
_PATIENCE_SECONDS = 120
# IAM is eventually consistent: a new key fails for a while, and may again after it has once worked.
_PASSING = ("InvalidClientTokenId", "SignatureDoesNotMatch", "Throttling", "ConcurrentModification")
_PROOFS = 3


class Journal(NamedTuple):
    region: str
    old: AccessKey
    new: AccessKey | None = None

    @classmethod
    def parse(cls, stored: bytes) -> "Journal":
        region, *keys = orjson.loads(stored)
        return cls(region, *(AccessKey.parse(key.encode()) for key in keys))

    def __bytes__(self) -> bytes:
        keys = filter(None, (self.old, self.new))
        return orjson.dumps([self.region, *(key.to_json().decode() for key in keys)])


class Rotation:
    def __init__(self, broker: Broker, name: str, tell: Callable[[str], None]) -> None:
        self._broker = broker
        self._name = name
        self._tell = tell
        self._document = f"aws-rotation {name}"

    async def run(self, profile: str | None, discard: str | None) -> None:
        stored = await asyncio.to_thread(self._broker.documents.read, self._document, b"")
        journal = Journal.parse(stored) if stored else None
        if journal and {journal.old, journal.new}.isdisjoint(self._keys):
            await self._write(None)
            left = f" Its new key, {_short(journal.new)}, is still at IAM." if journal.new else ""
            self._tell(f"Dropped an unfinished rotation, since {self._name} has another key by now.{left}")
            journal = None
        if journal:
            self._tell(f"Resuming the rotation of {_short(journal.old)}.")
        resumed, journal = bool(journal), journal or _begin(self._secret, profile)
        if journal.new and discard == _id(journal.new) and not self._is_held(discard):
            await self._delete(journal, journal.old, discard)
            self._tell(f"Deleted {discard}, as told.")
            journal = journal._replace(new=None)
        if journal.new is None:
            await self._require_room(journal, resumed, discard)
        new = journal.new or await self._create(journal)
        await self._finish(journal, new)

    async def _require_room(self, journal: Journal, resumed: bool, discard: str | None) -> None:
        listed = await self._iam(journal, "ListAccessKeys", journal.old)
        for key_id in {one["AccessKeyId"] for one in listed["AccessKeyMetadata"]} - {_id(journal.old)}:
            if self._is_held(key_id):
                raise BrokerError("this IAM user has two keys, the limit, and the vault holds both")
            if resumed and key_id == discard:
                await self._delete(journal, journal.old, key_id)
                self._tell(f"Deleted {key_id}, as told.")
                continue
            # fb cannot prove that a key is the one whose secret it lost, so a person has to name it.
            advice = (
                "If the rotation that was cut off made it, its secret is lost: "
                f"fb secret rotate {self._name} --discard {key_id}"
                if resumed
                else "Delete it in IAM if nothing uses it."
            )
            raise BrokerError(f"this IAM user has a second key, {key_id}, and can have no third. {advice}")

    async def _create(self, journal: Journal) -> AccessKey:
        await self._write(journal)
        try:
            # Never retried: an answer that was lost has still made a key.
            new = AccessKey.of((await self._iam(journal, "CreateAccessKey", journal.old))["AccessKey"])
        except AwsError as error:
            if 400 <= error.status < 500:
                await self._write(None)
            raise
        await self._write(journal._replace(new=new))
        self._tell(f"Created and stored {_short(new)}.")
        return new

    async def _finish(self, journal: Journal, new: AccessKey) -> None:
        self._tell("Waiting until it works.")
        for _ in range(_PROOFS):
            try:
                await self._patiently(journal, "ListAccessKeys", new)
            except BrokerError as error:
                if self._is_held(_id(new)):
                    raise
                raise BrokerError(f"{error}, or with `--discard {_id(new)}` to make another key") from None
            await asyncio.sleep(_PAUSE_SECONDS / _PROOFS)
        for name in [
            name for name, keys in successors.keys_by_secret(self._broker).items() if journal.old in keys
        ]:
            found = profiles.read(self._broker.services().catalog.get(name).value)
            for profile, one in found.items():
                found[profile] = one.model_copy(update={"key": new}) if one.key == journal.old else one
            await secret_changes.set_secret(self._broker, name, "aws", {}, profiles.write(found))
            self._tell(f"Switched {name} over, with its running commands.")
        if new not in self._keys:
            raise BrokerError(f"{self._name} was given another key meanwhile, so none was deleted")
        await successors.record(self._broker, journal.old, new)
        await asyncio.sleep(_PAUSE_SECONDS)  # For requests that are already signed.
        await self._delete(journal, new, _id(journal.old))
        await self._write(None)
        self._tell(
            f"Deactivated and deleted {_short(journal.old)}. Any copy of it outside fb has stopped working."
        )

    async def _delete(self, journal: Journal, key: AccessKey, key_id: str) -> None:
        with suppress(_Gone):
            await self._patiently(journal, "UpdateAccessKey", key, AccessKeyId=key_id, Status="Inactive")
            await self._patiently(journal, "DeleteAccessKey", key, AccessKeyId=key_id)

    async def _patiently(self, journal: Journal, operation: str, key: AccessKey, **parameters: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                await self._iam(journal, operation, key, **parameters)
                return
            except (AwsError, Unreachable) as error:
                if isinstance(error, AwsError) and error.code == "NoSuchEntity":
                    raise _Gone(str(error)) from None
                passing = isinstance(error, Unreachable) or error.status >= 500 or error.code in _PASSING
                if not passing or time.monotonic() > deadline:
                    raise BrokerError(f"{error}; run `fb secret rotate {self._name}` to go on") from None
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _iam(
        self, journal: Journal, operation: str, key: AccessKey, **parameters: str
    ) -> dict[str, Any]:
        calls = Calls(self._broker.services(), self._secret, _WHO, journal.region)
        return await calls.make(f"iam:{operation}", key, **parameters)

    async def _write(self, journal: Journal | None) -> None:
        await asyncio.to_thread(self._broker.documents.put, self._document, bytes(journal or b""))

    @property
    def _secret(self) -> Secret:
        return self._broker.services().catalog.get(self._name)

    @property
    def _keys(self) -> set[AccessKey]:
        return {one.key for one in profiles.read(self._secret.value).values() if one.key}

    def _is_held(self, key_id: str) -> bool:
        held = successors.keys_by_secret(self._broker).values()
        return any(_id(key) == key_id for keys in held for key in keys)


class _Gone(BrokerError):
    pass


def _begin(secret: Secret, profile: str | None) -> Journal:
    found = profiles.read(secret.value)
    lasting = {
        name: Journal(one.region or DEFAULT_REGION, one.key)
        for name, one in found.items()
        if one.key and not one.key.session_token and profile in (None, name)
    }
    if not lasting:
        where = f"profile {profile} of {secret.name}" if profile else secret.name
        raise BrokerError(f"there is no IAM user's key in {where}, and other keys expire by themselves")
    if len({journal.old for journal in lasting.values()}) > 1:
        raise BrokerError(f"{secret.name} holds several keys; choose with --profile: {', '.join(lasting)}")
    return next(iter(lasting.values()))


def _id(key: AccessKey) -> str:
    return key.key_id.decode()


def _short(key: AccessKey) -> str:
    return f"the key ending in {_id(key)[-4:]}"
