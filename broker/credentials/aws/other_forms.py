"""Requests that fb does not sign, and must not let pass in silence."""

import re
from collections.abc import Callable
from functools import lru_cache

from broker.credentials.aws.endpoints import region_in, shape
from broker.credentials.aws.hazards import Hazard
from broker.credentials.aws.intent import Intent, service_signed_as
from broker.credentials.aws.operations import MAX_INSPECTED_BYTES
from broker.proxy.stream import Incoming

IsOurs = Callable[[bytes], bool]

_SIGV2_KEY_ID = re.compile(rb"^AWS (\w+):|[?&]AWSAccessKeyId=(\w+)")
_KEY_ID = re.compile(rb"A[KS]IA[A-Z2-7]{16}")
_NESTED_URL = re.compile(rb"(?:^|&)Pre[Ss]ignedUrl=([^&]*)")
_FORM_FIELD_BYTES = 64 << 10  # They come before the file.
_SIGNING_NAMES = {
    "sts": "sts",
    "portal.sso": "awsssoportal",
    "oidc": "sso-oauth",
    "cognito-identity": "cognito-identity",
    "signin": "signin",
}
_NEED_NO_SIGNATURE = frozenset(
    (
        "sts:AssumeRoleWithSAML",
        "sts:AssumeRoleWithWebIdentity",
        "awsssoportal:GetRoleCredentials",
        "sso-oauth:CreateToken",
        "cognito-identity:GetCredentialsForIdentity",
        "signin:CreateOAuth2Token",
    )
)


async def objection_to(incoming: Incoming, is_ours: IsOurs) -> str | None:
    """If a placeholder signs it in one of S3's other ways."""
    request = incoming.request
    older = _SIGV2_KEY_ID.search(request.fields.get(b"authorization", b"") + b" " + request.target)
    if older and is_ours(older[1] or older[2]):
        return "SigV2 cannot be brokered; for a presigned URL, set the S3 signature version to s3v4"
    is_form = request.fields.get(b"content-type", b"").startswith(b"multipart/form-data")
    if is_form and any(map(is_ours, _KEY_ID.findall(await incoming.peek(_FORM_FIELD_BYTES)))):
        return "a presigned POST form cannot be brokered; upload with PutObject"
    return None


def nests_presigned_url(body: bytes, key_id: bytes) -> bool:
    """SDKs put one into a copy of a snapshot from another region."""
    return key_id in body and any(key_id in url for url in _NESTED_URL.findall(body))


def is_another_service(host: str, signing_name: str) -> bool:
    """AWS refuses a signature for another service, but not in the calls that need none."""
    return _serving_unsigned(host) not in (None, signing_name)


async def unsigned_request_for_key(incoming: Incoming) -> Intent | None:
    """These trade some other proof for a key, so they carry no placeholder."""
    host = incoming.origin.host
    name = _serving_unsigned(host)
    if name is None:
        return None
    service = await service_signed_as(name)
    body = await incoming.peek(MAX_INSPECTED_BYTES + 1) if service.names_in_body else b""
    operation = service.decode(incoming.request, host, body)
    if operation.name not in _NEED_NO_SIGNATURE:
        return None
    return Intent(operation._replace(hazard=Hazard.CREDENTIAL), region_in(host) or "")


@lru_cache(maxsize=256)
def _serving_unsigned(host: str) -> str | None:
    return _SIGNING_NAMES.get((shape(host) or "").replace("{region}", "").strip("."))
