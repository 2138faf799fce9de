"""What a signed request is for, as actions for the gate, within the limit that `--access` sets."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from broker.binding import Secret
from broker.credentials.aws import other_stores, s3
from broker.credentials.aws.endpoints import s3_bucket_in
from broker.credentials.aws.hazards import Hazard
from broker.credentials.aws.models import models_signed_as
from broker.credentials.aws.operations import MAX_INSPECTED_BYTES, Operation, Service, signing_names_of
from broker.errors import Refusal
from broker.policy.actions import Action, Effect
from broker.proxy.stream import Incoming

_S3_NAMES = ("s3", "s3express", "s3-object-lambda")
_DEFAULTS: dict[Hazard, Effect] = {
    Hazard.READ: "allow",
    Hazard.WRITE: "allow",
    Hazard.CAPTURED_KEY: "allow",
    Hazard.UNKNOWN: "ask",
    Hazard.STORED_SECRET: "ask",
    Hazard.CREDENTIAL: "deny",
}


@dataclass(slots=True)
class Intent:
    operation: Operation
    region: str
    resource: str = ""  # BUCKET or BUCKET/KEY
    implied: Sequence[tuple[str, str]] = ()
    body: bytes = b""  # only if it had to be read
    mistaken_for: Sequence[str] = ()  # of the implied operations, those that a server may run in its place

    def actions(self, secret: Secret) -> list[Action]:
        """Raises Refusal beyond the binding's limit, which no rule or approval lifts."""
        name, hazard = self.operation
        access = secret.binding.access
        if access == "read-only" and hazard is not Hazard.READ:
            raise Refusal(
                f"denied: {name} {hazard.value}\nRule: {secret.name} is bound with --access read-only\n"
                f"To allow it, a person can run: fb secret bind {secret.name} --access ask-writes"
            )
        default = "ask" if access == "ask-writes" and hazard is Hazard.WRITE else _DEFAULTS[hazard]
        actions = [Action.aws(name, self.region, self.resource, "", default)]
        for one, resource in self.implied:
            actions.append(
                Action.aws(one, self.region, resource, "", default if one in self.mistaken_for else "allow")
            )
        return actions

    def facts(self) -> dict[str, str]:
        facts = {"operation": self.operation.name, "region": self.region}
        if self.resource:
            facts["resource"] = self.resource[:1100]
        if self.implied and self.operation.name in s3.WITH_SOURCE:
            facts["source"] = self.implied[0][1][:1100]
        return facts


async def read_intent(incoming: Incoming, signing_name: str, region: str, secret: Secret) -> Intent:
    request, host = incoming.request, incoming.origin.host
    if signing_name in _S3_NAMES:
        if not s3.is_control_request(host, request.target):
            return await _s3_intent(incoming, region, secret)
        signing_name = "s3control"
    service = await service_signed_as(signing_name)
    body = await incoming.peek(MAX_INSPECTED_BYTES + 1) if service.names_in_body else b""
    operation = service.decode(request, host, body)
    if operation.name.startswith("ssm:GetParameter") and _leaves_encrypted(request.target, body):
        operation = operation._replace(hazard=Hazard.READ)
    return Intent(operation, region, body=body)


async def _s3_intent(incoming: Incoming, region: str, secret: Secret) -> Intent:
    request, host, bound = incoming.request, incoming.origin.host, secret.binding.origins
    is_other_store = s3_bucket_in(host) is None
    if is_other_store:
        other_stores.refuse_extensions(request)
        if other_stores.is_minio_admin(request):
            return Intent(other_stores.MINIO_ADMIN, region)
    places = s3.places(host, request.target, bound)
    bucket, key = places[0]
    operation = (await service_signed_as("s3")).decode_s3(request, bucket, key)
    body = await incoming.peek(MAX_INSPECTED_BYTES) if operation.name == s3.DELETE_MANY else b""
    plain = other_stores.mistaken_for(operation.name, request.method, bucket, key) if is_other_store else []
    implied = s3.implied([operation.name, *plain], request, places, body)
    return Intent(operation, region, s3.resource(bucket, key), implied, body, plain)


async def default_for(name: str) -> Effect:
    """What holds for `service:Operation` under `--access full`, when no rule matches."""
    if name == other_stores.MINIO_ADMIN.name:
        return _DEFAULTS[other_stores.MINIO_ADMIN.hazard]
    prefix, _, operation = name.partition(":")
    for signing_name in signing_names_of(prefix.lower()):
        if known := (await service_signed_as(signing_name)).find(operation):
            return _DEFAULTS[known.hazard]
    return _DEFAULTS[Hazard.UNKNOWN]


async def service_signed_as(signing_name: str) -> Service:
    loading = _loading(signing_name)
    # Shielded, so that it is not given up when one of those who wait for it leaves.
    return loading.result() if loading.done() else await asyncio.shield(loading)


@lru_cache(maxsize=64)
def _loading(signing_name: str) -> "asyncio.Future[Service]":
    loading = asyncio.to_thread(lambda: Service(signing_name, models_signed_as(signing_name)))
    return asyncio.ensure_future(loading)


def _leaves_encrypted(target: bytes, body: bytes) -> bool:
    """Whether SSM is surely not asked to decrypt. Pairs, because a name could be given twice."""
    try:
        pairs = json.loads(body, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return False
    plain = target == b"/" and isinstance(pairs, tuple)
    return plain and all(value is False for name, value in pairs if name.lower() == "withdecryption")
