"""An AWS key or some profiles, lent as placeholder keys."""

import re
import string
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from broker.binding import Binding
from broker.credentials.aws import child, codecommit, other_forms, placeholders, profiles
from broker.credentials.aws.claims import Claim
from broker.credentials.aws.endpoints import SUFFIX, reaches
from broker.credentials.aws.identities import Identities
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.refusals import access_denied
from broker.credentials.aws.sessions import sessions_of
from broker.credentials.aws.signing import signature_of
from broker.credentials.loan import Loan, Use, random_text
from broker.credentials.token import git_login
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin
from broker.proxy.stream import Incoming
from vault.files import write_private

_USED_BY = ("aws", "cdk", "sam", "terraform", "tofu", "eksctl", "s5cmd")
_SECRET_KEY_LENGTH = 40
# Each of these would make some SDK prefer other credentials, or add a stale token to ours.
_RIVAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CREDENTIAL_EXPIRATION",
    "AWS_ACCESS_KEY",
    "AWS_SECRET_KEY",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)


class AwsLoan(Loan):
    kind = "aws"

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        return Binding(used_by=_USED_BY)

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        return profiles.write(profiles.read(typed))

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        if binding.header or binding.query:
            raise BrokerError("an aws secret signs requests, so --header and --query do not apply")
        if binding.pins or binding.inject_as:
            raise BrokerError("an aws secret is never injected: the broker signs for it")
        for origin in binding.origins:
            if re.fullmatch(rf"\*\.{SUFFIX}", origin.host):
                raise BrokerError(
                    f"strangers own names under {origin.host}; without --host, AWS itself is covered"
                )

    def check_command(self, command: Sequence[str]) -> None:
        if objection := child.objection_to(command, self.secret.name):
            raise Refusal(objection)

    def new_placeholders(self) -> dict[str, str]:
        key_id = "AKIA" + random_text(16, string.ascii_uppercase + "234567")
        key = next(iter(sessions_of(self.secret).values())).profile.key
        length = len(key.secret_key) if key else _SECRET_KEY_LENGTH
        return {"key_id": key_id, "secret_key": random_text(length)}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        variables: dict[str, str | None] = dict.fromkeys(_RIVAL_VARIABLES)
        if profiles.UNNAMED in sessions_of(self.secret):
            variables |= {"AWS_PROFILE": None, "AWS_DEFAULT_PROFILE": None}
            variables["AWS_ACCESS_KEY_ID"] = self.placeholders["key_id"]
            variables["AWS_SECRET_ACCESS_KEY"] = self.placeholders["secret_key"]
        else:
            # No key goes in a variable, where it would quietly outrank AWS_PROFILE.
            variables |= self._generated_files()
        if endpoint := self.secret.binding.endpoint:
            variables |= child.endpoint_variables(endpoint, inherited)
        return variables

    def git_settings(self) -> list[tuple[str, str]]:
        if self.secret.binding.hosts:
            return []
        return git_login(codecommit.HOSTS, self.placeholders["key_id"], self.placeholders["secret_key"])

    @classmethod
    def reaches(cls, binding: Binding, origin: Origin) -> bool:
        return reaches(binding, origin)

    def stand_ins(self) -> dict[bytes, bytes]:
        keys = filter(None, (session.profile.key for session in sessions_of(self.secret).values()))
        return {value: shown for key in keys for value, shown in key.stand_ins(self._placeholder).items()}

    async def claim(self, incoming: Incoming) -> Use | None:
        request, identities = incoming.request, self._identities
        if incoming.signed:
            return None
        signature = signature_of(request)
        identity = signature and identities.find(signature.authorization.key_id, signature.token)
        if not (signature and identity):
            return await self._claim_other_form(incoming)
        incoming.signed = True
        refuse = partial(access_denied, request, signature.authorization.scope.service)
        try:
            return await Claim(self.secret, identities, identity, incoming, refuse).of_signature(signature)
        except Refusal as refusal:
            raise refuse(str(refusal)) from None

    async def _claim_other_form(self, incoming: Incoming) -> Use | None:
        request, identities = incoming.request, self._identities
        login = codecommit.login_of(request, incoming.origin.host)
        if login and (identity := identities.find(login.key_id, login.token)):
            incoming.signed = True
            return Claim(self.secret, identities, identity, incoming, None).of_git_login(login)
        if reason := await other_forms.objection_to(incoming, lambda key_id: bool(identities.find(key_id))):
            raise access_denied(request, b"s3", reason)
        if intent := await other_forms.unsigned_request_for_key(incoming):
            incoming.signed = True
            refuse = partial(access_denied, request, b"")
            try:
                return Use(
                    lambda: None, intent.facts() | {"key": "none"}, intent.actions(self.secret), refuse
                )
            except Refusal as refusal:
                raise refuse(str(refusal)) from None
        return None

    def _generated_files(self) -> dict[str, str]:
        sessions = sessions_of(self.secret)
        sections = {"default": next(iter(sessions.values())), **sessions}
        keys = {name: placeholders.for_profile(self.secret.name, one.name) for name, one in sections.items()}
        regions = {name: one.profile.region for name, one in sections.items()}
        return {
            "AWS_CONFIG_FILE": self._publish(child.config_file(regions), child.CONFIG_SUFFIX),
            "AWS_SHARED_CREDENTIALS_FILE": self._publish(
                child.credentials_file(keys), child.CREDENTIALS_SUFFIX
            ),
        }

    def _publish(self, content: bytes, suffix: str) -> str:
        path = Path(self.lender.services.bundles.publish(content, suffix))
        if path.read_bytes() != content:  # An earlier child's `aws configure set` must not reach this one.
            write_private(path, content, overwrite=True)
        return str(path)

    @cached_property
    def _placeholder(self) -> AccessKey:
        return AccessKey(
            self.placeholders["key_id"].encode(), self.placeholders["secret_key"].encode(), b"", None
        )

    @cached_property
    def _identities(self) -> Identities:
        return Identities(self.secret, self.lender, self._placeholder)
