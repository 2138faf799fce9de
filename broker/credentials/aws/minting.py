"""Requests whose response would hand the child real keys. No I/O."""

import re
from urllib.parse import parse_qsl

from broker.proxy.messages import Request

MAX_FORM_BYTES = 1 << 20
INSPECTED_SERVICES = (b"sts", b"iam")
# Nearly all of STS mints keys, so there the harmless calls are listed. In IAM it is the other way round.
_HARMLESS_IN_STS = ("GetCallerIdentity", "GetAccessKeyInfo", "DecodeAuthorizationMessage")
_MINTING_IN_IAM = re.compile(r"CreateAccessKey|(Create|Reset)ServiceSpecificCredential", re.IGNORECASE)


def objection(request: Request, service: bytes, body: bytes) -> str | None:
    query = _pairs(request.target.partition(b"?")[2])
    if service == b"s3express" and any(name == "session" for name, _ in query):
        return "s3express:CreateSession returns real keys, so it is refused"
    if service not in INSPECTED_SERVICES:
        return None
    actions = [value for name, value in query + _pairs(body) if name.lower() in ("action", "operation")]
    hidden = (
        len(body) > MAX_FORM_BYTES
        or b"content-encoding" in request.fields
        or b"x-amz-target" in request.fields
    )
    if hidden or len(actions) != 1 or not re.fullmatch("[A-Za-z0-9]{1,128}", actions[0]):
        return f"this {service.decode()} request does not name exactly one Action, so it is refused"
    [action] = actions
    if action not in _HARMLESS_IN_STS if service == b"sts" else _MINTING_IN_IAM.fullmatch(action):
        return (
            f"{service.decode()}:{action} returns real keys, so it is refused; a person can run it without fb"
        )
    return None


def _pairs(form: bytes) -> list[tuple[str, str]]:
    # Some servers split at semicolons too.
    return parse_qsl(form.decode("latin-1").replace(";", "&"), keep_blank_values=True)
