"""One request that carries a placeholder: from checking its signature to making the real one."""

import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import parse_qsl

from broker.binding import Secret
from broker.credentials.aws import codecommit, signing
from broker.credentials.aws.chunks import SIGNED_CHUNKS, Chain, signed_again
from broker.credentials.aws.endpoints import region_in
from broker.credentials.aws.hazards import Hazard
from broker.credentials.aws.identities import Identities, Identity, token_header_after
from broker.credentials.aws.intent import Intent, read_intent
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.operations import Operation, query_pairs
from broker.credentials.aws.other_forms import is_another_service, nests_presigned_url
from broker.credentials.aws.signing import Signature
from broker.credentials.aws.sigv4 import S3_SERVICES
from broker.credentials.aws.timestamps import current_timestamp, has_lapsed
from broker.credentials.loan import Use
from broker.errors import Refusal
from broker.proxy.stream import Incoming

_SIGNABLE_PAYLOAD = re.compile(rb"[0-9a-f]{64}|UNSIGNED-PAYLOAD|STREAMING-UNSIGNED-PAYLOAD-TRAILER")
_ASSUME_ROLE = Operation("sts:AssumeRole", Hazard.CAPTURED_KEY)
_MISMATCH = "the signature does not match this command's placeholder key, or leaves out Host"


class Claim:
    __slots__ = ("_identities", "_identity", "_incoming", "_key", "_secret", "_word_refusal")

    _key: AccessKey

    def __init__(
        self,
        secret: Secret,
        identities: Identities,
        identity: Identity,
        incoming: Incoming,
        word_refusal: Callable[[str], Refusal] | None,
    ) -> None:
        self._secret = secret
        self._identities = identities
        self._identity = identity
        self._incoming = incoming
        self._word_refusal = word_refusal

    async def of_signature(self, signature: Signature) -> Use:
        incoming, scope = self._incoming, signature.authorization.scope
        payload_hash = await self._payload_hash(signature)
        target = signing.verify(incoming.request, signature, payload_hash, self._identity.placeholder.signer)
        if target is None:
            raise Refusal(_MISMATCH)
        if signature.lifetime is not None and has_lapsed(
            signature.timestamp, signature.lifetime, time.time()
        ):
            raise Refusal("this presigned URL has expired")
        # With SigV4a the client may sign for `*`, and the host decides where the request goes.
        region = (
            scope.region.decode()
            if scope.region is not None
            else region_in(incoming.origin.host) or signature.region_set.decode("latin-1")
        )
        service = scope.service.decode().lower()
        if is_another_service(incoming.origin.host, service):
            raise Refusal(f"a request to {incoming.origin.host} cannot be signed for {service}")
        intent = await read_intent(incoming, service, region, self._secret)
        if payload_hash in SIGNED_CHUNKS and intent.body:
            raise Refusal(f"{intent.operation.name} cannot be brokered when it is signed chunk by chunk")
        if nests_presigned_url(intent.body, self._identity.placeholder.key_id):
            raise Refusal(f"{intent.operation.name} cannot be brokered with a presigned URL in its body")
        return self._use(intent, partial(self._sign, signature, target, payload_hash))

    def of_git_login(self, login: codecommit.Login) -> Use:
        request, host = self._incoming.request, self._incoming.origin.host
        visit = codecommit.Visit.of(request, host, region_in(host) or "")
        if not visit.accepts(login.password, self._identity.placeholder):
            raise Refusal(_MISMATCH)

        def log_in() -> None:
            request.set_header(
                b"Authorization", visit.authorization(self._key, current_timestamp(b"", time.time()))
            )

        return self._use(Intent(visit.operation, visit.region), log_in)

    def _use(self, intent: Intent, apply: Callable[[], None]) -> Use:
        identity, actions, facts = self._identity, intent.actions(self._secret), intent.facts()
        if identity.session.name:
            facts["profile"] = identity.session.name
        if identity.lineage.roles != ():
            facts["key"] = "captured"
        if identity.is_stale:
            if not identity.lineage.roles:
                raise Refusal(
                    "this temporary key has expired, or its command has ended; get another "
                    "(the AWS CLI keeps them in ~/.aws/cli/cache)"
                )
            actions += Intent(_ASSUME_ROLE, identity.session.region).actions(self._secret)
        rewrite = self._capturing(intent) if intent.operation.hazard is Hazard.CAPTURED_KEY else None
        if identity.session.is_stored and identity.lineage.roles == ():
            self._key = identity.session.stored_key(self._secret)
            return Use(apply, facts, actions, self._word_refusal, None, rewrite)
        return Use(apply, facts, actions, self._word_refusal, self._fetch_key, rewrite)

    async def _fetch_key(self) -> Mapping[bytes, bytes]:
        self._key = await self._identities.real_key(self._identity)
        return self._key.stand_ins(self._identity.placeholder)

    def _capturing(self, intent: Intent) -> Callable[[bytes], bytes]:
        request, name = self._incoming.request, intent.operation.name
        parameters = dict([*query_pairs(request.target), *parse_qsl(intent.body.decode("latin-1"))])
        lineage = self._identity.lineage.after(name, parameters)
        return partial(self._identities.capture, lineage, token_header_after(name))

    async def _payload_hash(self, signature: Signature) -> bytes:
        scope = signature.authorization.scope
        if signature.lifetime is not None and scope.service in S3_SERVICES:
            return signing.UNSIGNED
        stated = self._incoming.request.fields.get(b"x-amz-content-sha256")
        if stated is None:
            return await self._incoming.sha256()
        if _SIGNABLE_PAYLOAD.fullmatch(stated) or (stated in SIGNED_CHUNKS and scope.region is not None):
            return stated
        raise Refusal(f"a body that is signed as {stated[:80].decode('latin-1')} cannot be brokered")

    def _sign(self, signature: Signature, target: bytes, payload_hash: bytes) -> None:
        incoming, claimed = self._incoming, signature.authorization
        if signature.lifetime is not None:
            target = signing.move_to_headers(incoming.request, signature, target, payload_hash)
        now = current_timestamp(signature.timestamp, time.time())  # An approval may have taken long.
        signed = signing.sign(
            incoming.request,
            self._key,
            claimed.scope,
            now,
            target,
            claimed.signed_headers,
            payload_hash,
            self._identity.token_header,
        )
        if payload_hash in SIGNED_CHUNKS:
            theirs = Chain(self._identity.placeholder.signer, signature.timestamp, claimed)
            ours = Chain(self._key.signer, now, signed)
            incoming.body = signed_again(incoming.body or incoming.pieces(), theirs, ours)
