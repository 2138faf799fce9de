"""`fb secret presign`: a URL that carries a real signature, for someone who has no lease."""

import asyncio
import re
import time
from typing import NamedTuple
from urllib.parse import quote

from broker.binding import Binding, Secret
from broker.credentials import limits
from broker.credentials.aws import calls, signing
from broker.credentials.aws.endpoints import s3_bucket_in
from broker.credentials.aws.sessions import Session, is_current, sessions_of
from broker.credentials.loan import Lender
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.policy.actions import Action

MAX_SECONDS = 3600
# Not under `s3:`, so that a rule which allows S3 does not also allow handing its objects to anyone.
OPERATION = "fb:Presign"
_OBJECT = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])/(.{1,1024})")


class Wanted(NamedTuple):
    name: str
    address: str
    profile: str
    region: str
    seconds: int


async def presign(lender: Lender, wanted: Wanted, wait: float) -> str:
    services, caller = lender
    secret = services.catalog.get(wanted.name)
    session = _session(secret, wanted.profile)
    bucket, key = _checked(wanted)
    region = wanted.region or session.region
    origin, path = await asyncio.to_thread(_locate, bucket, key, region, secret.binding)

    # What is approved is this very URL, so its key and lifetime are part of the question.
    terms = (secret.name, session.name, str(wanted.seconds))
    question = Action.aws(OPERATION, region, bucket, key, "ask")._replace(words=terms)
    signer = f"{secret.name}, profile {session.name}" if session.name else secret.name
    reason = f"anyone who gets the URL can read the object for {wanted.seconds} s, as {signer}"
    implied = (
        Action.secret(secret.name, "presign"),
        Action.aws("s3:GetObject", region, bucket, key),
        Action.http("GET", origin.host, origin.port, path),
    )
    decisions = [services.gate.decide(caller, action) for action in (question, *implied)]
    if not decisions[0].hits:
        decisions[0] = decisions[0]._replace(reason=reason)
    await services.gate.permit(caller, decisions, wait)
    limits.spend(secret)

    real = await session.key(secret, lender)
    if not is_current(secret, lender):
        raise BrokerError(f"{secret.name} was changed during the wait; run the command again")
    seconds = int(min(wanted.seconds, real.seconds_left))
    facts = {"operation": "s3:GetObject", "region": region, "resource": f"{bucket}/{key}", "seconds": seconds}
    who = {**caller.who, "secrets": [secret.name], **({"profile": session.name} if session.name else {})}
    await services.audit.write("presign", who | facts | {"decision": "allow"})
    return origin.url + signing.presigned_target(real, origin.authority, path, region, seconds, time.time())


def _session(secret: Secret, profile: str) -> Session:
    if secret.kind != "aws":
        raise BrokerError(f"{secret.name} is of kind {secret.kind}, and only an aws secret can presign")
    sessions = sessions_of(secret)
    if profile and profile not in sessions:
        raise BrokerError(f"{secret.name} has no profile {profile}; it has {', '.join(sessions) or 'none'}")
    return sessions[profile] if profile else next(iter(sessions.values()))


def _checked(wanted: Wanted) -> tuple[str, str]:
    match = _OBJECT.fullmatch(wanted.address)
    if not match:
        raise BrokerError("name one object, as s3://BUCKET/KEY")
    if match[1].endswith("--x-s3"):
        raise BrokerError("an object in a directory bucket (S3 Express) cannot be presigned")
    if not 0 < wanted.seconds <= MAX_SECONDS:
        raise BrokerError(f"--expires-in is from 1 to {MAX_SECONDS} seconds")
    if not re.fullmatch("[a-z0-9-]{0,40}", wanted.region):
        raise BrokerError("--region is a name such as eu-west-1")
    return match[1], match[2]


def _locate(bucket: str, key: str, region: str, binding: Binding) -> tuple[Origin, str]:
    origin, _ = calls.endpoint("s3", region, binding)
    # AWS's certificates cover no bucket with a dot in its name.
    if not binding.hosts and "." not in bucket and s3_bucket_in(origin.host) == "":
        return origin._replace(host=f"{bucket}.{origin.host}"), f"/{quote(key)}"
    return origin, f"/{bucket}/{quote(key)}"
