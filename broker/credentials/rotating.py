"""What fb can replace at its provider, and what a person has to do for the rest."""

from typing import NamedTuple

from broker import storage
from broker.binding import Secret, state_document
from broker.core import Broker
from broker.credentials.aws import profiles
from broker.credentials.minted.oauth import REFRESH, OAuthLoan
from broker.credentials.postgres import rotation as postgres
from broker.errors import BrokerError

_WHO = {"program": "fb secret rotate"}


class Job(NamedTuple):
    what: str
    profile: str | None = None  # for aws


def jobs_for(secret: Secret) -> list[Job]:
    binding = secret.binding
    if secret.kind == "postgres":
        return [Job(f"the password of {binding.role} at {binding.hosts[0]}")]
    if secret.kind == "oauth" and binding.grant == REFRESH:
        return [Job("its refresh token, if the provider hands out new ones")]
    if secret.kind != "aws":
        return []
    found = reversed(profiles.read(secret.value).items())
    by_key = {one.key: name for name, one in found if one.key and not one.key.session_token}
    return [Job(f"the access key of {name or 'its IAM user'}", name or None) for name in by_key.values()]


def manual_steps(secret: Secret) -> str | None:
    binding, store = secret.binding, f"`fb secret set {secret.name}`"
    where = binding.origins[0].host if binding.hosts else "whoever issued it"
    match secret.kind:
        case "postgres":
            return None
        case "aws":
            return None if jobs_for(secret) else "it holds no lasting key; log in again when it runs out"
        case "ssh-key":
            return f"make a key with `ssh-keygen`, register its .pub, pipe it to {store}, remove the old one"
        case "github-app":
            return f"generate a private key in the app's settings, pipe it to {store}, delete the old one"
        case "oauth" if binding.grant == REFRESH:
            return f"to replace the whole grant or its client secret, authorise again and run {store}"
        case "oauth":
            return f"make a new client secret at the provider, run {store}, revoke the old one"
    return f"get a new one from {where}, run {store}, revoke the old one"


async def rotate(broker: Broker, name: str) -> str:
    """Says what was done. AWS has a route of its own."""
    services = broker.services()
    secret = services.catalog.get(name)
    if secret.kind == "aws" or not jobs_for(secret):
        raise BrokerError(f"fb cannot rotate a {secret.kind} secret; {manual_steps(secret)}")
    async with services.audit.change("secret rotate", secrets=[name]):
        if secret.kind == "postgres":
            async with storage.exclusively(services.vault, state_document(name)):
                return await postgres.rotate(broker, services.catalog.get(name))
        supply = OAuthLoan.supply_of(secret)
        await supply.renew_now(services, _WHO)
    if supply.has_rotated:
        return f"{name} has a new refresh token."
    return f"{name} has a new access token. Its provider keeps the refresh token the same."
