"""An AWS key in an env file: two or three variables that become one secret, which the broker signs with."""

import json
import re
from collections.abc import Mapping

from broker.binding import Secret

KIND = "aws"
VARIABLE = "AWS"
FIELDS = {
    "AWS_ACCESS_KEY_ID": "AccessKeyId",
    "AWS_SECRET_ACCESS_KEY": "SecretAccessKey",
    "AWS_SESSION_TOKEN": "SessionToken",
}
_ISSUED_BY_AWS = re.compile(r"A[KS]IA[A-Z0-9]{16}")


def joined(values: Mapping[str, str]) -> str | None:
    """None unless it is a key for AWS itself. Another store's host is not for a file to choose."""
    if not (
        _ISSUED_BY_AWS.fullmatch(values.get("AWS_ACCESS_KEY_ID", "")) and values.get("AWS_SECRET_ACCESS_KEY")
    ):
        return None
    if any(name.startswith("AWS_ENDPOINT") and value for name, value in values.items()):
        return None
    return json.dumps({field: values[name] for name, field in FIELDS.items() if values.get(name)})


def variables_of(secret: Secret) -> tuple[str, ...]:
    """Those under which an env file refers to this secret."""
    return tuple(FIELDS) if secret.kind == KIND else (secret.variable,)


def text_of(secret: Secret, variable: str) -> str:
    """What the file said for that variable."""
    text = secret.value.decode()
    return str(json.loads(text).get(FIELDS[variable], "")) if secret.kind == KIND else text
