"""An AWS key, lent as a placeholder pair."""

import hmac
import re
import string
import time
from collections.abc import Mapping
from functools import cached_property, partial

from broker.binding import Binding
from broker.credentials.aws import minting, sigv4
from broker.credentials.aws.endpoints import SUFFIX, is_service_endpoint
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.refusals import access_denied
from broker.credentials.aws.sigv4 import Authorization, Signer
from broker.credentials.aws.timestamps import current_timestamp, signed_timestamp
from broker.credentials.loan import Loan, Use, random_text
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.proxy.messages import Request
from broker.proxy.stream import Incoming

_USED_BY = ("aws", "cdk", "sam", "terraform", "tofu", "eksctl", "s5cmd")
_SIGNABLE_PAYLOAD = re.compile(rb"[0-9a-f]{64}|UNSIGNED-PAYLOAD|STREAMING-UNSIGNED-PAYLOAD-TRAILER")
_AWS_ID_LENGTH = 16
# Each of these would make some SDK prefer other credentials, or add a stale token to ours.
_RIVAL_VARIABLES = (
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CREDENTIAL_EXPIRATION",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_ACCESS_KEY",
    "AWS_SECRET_KEY",
)


class AwsLoan(Loan):
    kind = "aws"

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        return Binding(used_by=_USED_BY)

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        return AccessKey.parse(typed).to_json()

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        if binding.header or binding.query:
            raise BrokerError("an aws secret signs requests, so --header and --query do not apply")
        for origin in binding.origins:
            if re.fullmatch(rf"\*\.{SUFFIX}", origin.host):
                raise BrokerError(
                    f"strangers own names under {origin.host}; without --host, AWS itself is covered"
                )

    def new_placeholders(self) -> dict[str, str]:
        key_id = "AKIA" + random_text(16, string.ascii_uppercase + "234567")
        return {"key_id": key_id, "secret_key": random_text(len(self._key.secret_key))}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        variables: dict[str, str | None] = dict.fromkeys(_RIVAL_VARIABLES)
        variables["AWS_ACCESS_KEY_ID"] = self.placeholders["key_id"]
        variables["AWS_SECRET_ACCESS_KEY"] = self.placeholders["secret_key"]
        endpoints = [origin.url for origin in self.secret.binding.origins if "*" not in origin.host]
        if endpoints and "AWS_ENDPOINT_URL" not in inherited:
            variables["AWS_ENDPOINT_URL"] = endpoints[0]
        return variables

    def covers(self, origin: Origin) -> bool:
        if self.secret.binding.hosts:
            return super().covers(origin)
        return (origin.scheme, origin.port) == ("https", 443) and is_service_endpoint(origin.host)

    def stand_ins(self) -> dict[bytes, bytes]:
        key = self._key
        found = {key.secret_key: self.placeholders["secret_key"].encode()}
        if key.session_token:
            found[key.session_token] = b"fb-session-token"
        # A shorter id is a user name at some other store, and may well be a bucket's name too.
        if len(key.key_id) >= _AWS_ID_LENGTH:
            found[key.key_id] = self._placeholder_id
        return found

    async def claim(self, incoming: Incoming) -> Use | None:
        request = incoming.request
        header = request.fields.get(b"authorization", b"")
        claimed = sigv4.parse_authorization(header)
        if claimed is None or claimed.key_id != self._placeholder_id:
            self._refuse_other_forms(request, header)
            return None
        service = claimed.scope.service
        refuse = partial(access_denied, request, service)
        if self._key.expires and self._key.expires.timestamp() < time.time():
            raise refuse(f"the key in {self.secret.name} has expired; a person can run `fb secret set` again")

        payload_hash, form = request.fields.get(b"x-amz-content-sha256"), b""
        if payload_hash is not None and not _SIGNABLE_PAYLOAD.fullmatch(payload_hash):
            raise refuse("uploads signed chunk by chunk (STREAMING-AWS4-...) cannot be brokered")
        if payload_hash is None or service in minting.INSPECTED_SERVICES:
            body, digest = await incoming.spool()
            payload_hash, form = payload_hash or digest.encode(), body.read(minting.MAX_FORM_BYTES + 1)

        target = self._verify(request, claimed, payload_hash)
        if target is None:
            raise refuse("the signature does not match this command's placeholder key, or leaves out Host")
        if reason := minting.objection(request, service, form):
            raise refuse(reason)
        return Use(partial(self._sign, request, claimed, target, payload_hash), {"service": service.decode()})

    def _refuse_other_forms(self, request: Request, header: bytes) -> None:
        if self._placeholder_id in header:
            raise access_denied(request, b"s3", "only SigV4 can be brokered, and not SigV4a or SigV2")
        if re.search(rb"[?&](X-Amz-Credential|AWSAccessKeyId)=" + self._placeholder_id, request.target):
            raise access_denied(request, b"s3", "a URL presigned with a placeholder cannot be brokered")

    def _verify(self, request: Request, claimed: Authorization, payload_hash: bytes) -> bytes | None:
        """The spelling of the target that the client signed, if its signature is right."""
        if b"host" not in claimed.signed_headers:
            return None
        for target in sigv4.canonical_targets(request.target, claimed.scope.service):
            canonical = sigv4.canonical_request(
                request.method, target, request.headers, claimed.signed_headers, payload_hash
            )
            text = sigv4.string_to_sign(signed_timestamp(request.fields), claimed.scope, canonical)
            if hmac.compare_digest(self._placeholder_signer.sign(claimed.scope, text), claimed.signature):
                return target
        return None

    def _sign(self, request: Request, claimed: Authorization, target: bytes, payload_hash: bytes) -> None:
        timestamp = current_timestamp(signed_timestamp(request.fields), time.time())
        request.set_header(b"X-Amz-Date", timestamp)
        request.remove_header(b"x-amz-security-token")
        if self._key.session_token:
            request.set_header(b"X-Amz-Security-Token", self._key.session_token)
        names = sorted(
            {*claimed.signed_headers, b"x-amz-date", b"x-amz-security-token"} & request.fields.keys()
        )
        scope = claimed.scope._replace(date=timestamp[:8])
        canonical = sigv4.canonical_request(request.method, target, request.headers, names, payload_hash)
        signature = self._signer.sign(scope, sigv4.string_to_sign(timestamp, scope, canonical))
        request.set_header(b"Authorization", bytes(Authorization(self._key.key_id, scope, names, signature)))

    @cached_property
    def _key(self) -> AccessKey:
        return AccessKey.parse(self.secret.value)

    @cached_property
    def _signer(self) -> Signer:
        return Signer(self._key.secret_key)

    @cached_property
    def _placeholder_id(self) -> bytes:
        return self.placeholders["key_id"].encode()

    @cached_property
    def _placeholder_signer(self) -> Signer:
        return Signer(self.placeholders["secret_key"].encode())
