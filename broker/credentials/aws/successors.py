"""Which key took the place of one that was rotated out. ~/.aws may well hold the old one still."""

import asyncio

import orjson

from broker.core import Broker
from broker.credentials.aws import profiles
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.profiles import Profile
from broker.errors import BrokerError

_DOCUMENT = "aws-successors"  # Key ids: each old one with the newest in its line.


async def record(broker: Broker, old: AccessKey, new: AccessKey) -> None:
    def edit(stored: bytes) -> bytes:
        old_id, new_id = old.key_id.decode(), new.key_id.decode()
        earlier = [key_id for key_id, successor in orjson.loads(stored).items() if successor == old_id]
        return orjson.dumps(orjson.loads(stored) | dict.fromkeys((*earlier, old_id), new_id))

    await asyncio.to_thread(broker.documents.update, _DOCUMENT, edit, b"{}")


async def up_to_date(broker: Broker, name: str, profile: Profile) -> Profile:
    """The profile with the key that works, so that an import never puts a dead key over a live one."""
    successors = orjson.loads(await asyncio.to_thread(broker.documents.read, _DOCUMENT, b"{}"))
    successor = profile.key and successors.get(profile.key.key_id.decode())
    if not successor:
        return profile
    for key in (key for keys in keys_by_secret(broker).values() for key in keys):
        if key.key_id.decode() == successor:
            return profile.model_copy(update={"key": key})
    raise BrokerError(f"profile {name}: `fb secret rotate` deleted its key, and no secret holds the new one")


def keys_by_secret(broker: Broker) -> dict[str, set[AccessKey]]:
    catalog = broker.services().catalog
    return {
        secret.name: {one.key for one in profiles.read(secret.value).values() if one.key}
        for secret in catalog.readable()
        if secret.kind == "aws"
    }
