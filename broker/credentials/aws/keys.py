"""An AWS access key, as `aws configure export-credentials` prints it."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from broker.credentials.aws.sigv4 import Signer
from broker.errors import BrokerError
from broker.scrub.scrubber import MIN_VALUE_BYTES

SHOWN_TOKEN = b"fb-session-token"
_EXPECTED = "an aws secret is the JSON that `aws configure export-credentials` prints"
_AWS_ID_LENGTH = 16
_FIELDS = {
    "AccessKeyId": re.compile(r"[A-Za-z0-9_.+=@-]{1,128}"),
    "SecretAccessKey": re.compile(rf"[ -~]{{{MIN_VALUE_BYTES},1024}}"),
    "SessionToken": re.compile(rf"([!-~]{{{MIN_VALUE_BYTES},16384}})?"),
    "Expiration": re.compile(r"[0-9TZ:.+ -]*"),
}


@dataclass(frozen=True)
class AccessKey:
    key_id: bytes = field(repr=False)
    secret_key: bytes = field(repr=False)
    session_token: bytes = field(repr=False)
    expires: datetime | None

    @classmethod
    def parse(cls, text: bytes) -> "AccessKey":
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            raise BrokerError(f"the input is not JSON; {_EXPECTED}") from None
        if not isinstance(document, dict):
            raise BrokerError(f"the input is not a JSON object; {_EXPECTED}")
        return cls.of(document)

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> "AccessKey":
        found = {name: document.get(name) or "" for name in _FIELDS}
        if isinstance(found["Expiration"], datetime):
            found["Expiration"] = found["Expiration"].isoformat()
        for name, pattern in _FIELDS.items():
            if not isinstance(found[name], str) or not pattern.fullmatch(found[name].strip()):
                raise BrokerError(f"{name} is missing or malformed; {_EXPECTED}")
        key_id, secret_key, session_token, expiration = (text.strip() for text in found.values())
        return cls(key_id.encode(), secret_key.encode(), session_token.encode(), _moment(expiration))

    @cached_property
    def signer(self) -> Signer:
        return Signer(self.secret_key, self.key_id)

    @property
    def seconds_left(self) -> float:
        return self.expires.timestamp() - time.time() if self.expires else math.inf

    def stand_ins(self, placeholder: "AccessKey") -> dict[bytes, bytes]:
        found = {self.secret_key: placeholder.secret_key}
        if self.session_token:
            found[self.session_token] = SHOWN_TOKEN
        # A shorter id is a user name at some other store, and may well be a bucket's name too.
        if len(self.key_id) >= _AWS_ID_LENGTH:
            found[self.key_id] = placeholder.key_id
        return found

    def to_json(self) -> bytes:
        texts = (self.key_id.decode(), self.secret_key.decode(), self.session_token.decode())
        values = (*texts, self.expires.isoformat() if self.expires else "")
        return json.dumps(
            {name: value for name, value in zip(_FIELDS, values, strict=True) if value}
        ).encode()


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise BrokerError(f"Expiration is not an ISO 8601 time; {_EXPECTED}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC) if moment else None
