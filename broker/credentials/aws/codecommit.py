"""CodeCommit over git, where a signature is the password of a Basic login. No I/O."""

import base64
import re
from typing import NamedTuple

from broker.credentials.aws import sigv4
from broker.credentials.aws.hazards import Hazard
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.operations import Ambiguous, Operation
from broker.credentials.token import split_login
from broker.proxy.messages import Request

HOSTS = "https://git-codecommit.*.amazonaws.com"
_TARGET = re.compile(rb"(/v1/repos/[\w.-]+)/(?:info/refs\?service=)?git-(upload|receive)-pack")
_OPERATIONS = {
    b"upload": Operation("codecommit:GitPull", Hazard.READ),
    b"receive": Operation("codecommit:GitPush", Hazard.WRITE),
}


class Login(NamedTuple):
    key_id: bytes
    token: bytes
    password: bytes


class Visit(NamedTuple):
    host: str
    region: str
    repository: bytes
    operation: Operation

    @classmethod
    def of(cls, request: Request, host: str, region: str) -> "Visit":
        match = _TARGET.fullmatch(request.target)
        if not match:
            raise Ambiguous("codecommit", "it is neither a fetch nor a push")
        return cls(host, region, match[1], _OPERATIONS[match[2]])

    def accepts(self, password: bytes, key: AccessKey) -> bool:
        """A helper's signature, or the secret key itself, which is what fb's own helper gives."""
        return password in (key.secret_key, self._password(key, password[:15]))

    def authorization(self, key: AccessKey, timestamp: bytes) -> bytes:
        user = b"%".join(filter(None, (key.key_id, key.session_token)))
        return b"Basic " + base64.b64encode(user + b":" + self._password(key, timestamp.removesuffix(b"Z")))

    def _password(self, key: AccessKey, moment: bytes) -> bytes:
        scope = sigv4.Scope(moment[:8], self.region.encode(), b"codecommit")
        canonical = b"GIT\n%b\n\nhost:%b\n\nhost\n" % (self.repository, self.host.encode())
        return moment + b"Z" + key.signer.sign(scope, sigv4.string_to_sign(moment, scope, canonical))


def login_of(request: Request, host: str) -> Login | None:
    scheme, _, encoded = request.fields.get(b"authorization", b"").partition(b" ")
    parts = split_login(encoded) if scheme.lower() == b"basic" and host.startswith("git-codecommit") else []
    return Login(*parts[0].partition(b"%")[::2], parts[1]) if len(parts) == 2 else None
