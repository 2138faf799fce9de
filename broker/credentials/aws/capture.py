"""Taking the key out of a response from STS or S3 Express, and leaving a placeholder. No I/O."""

import html
import re

from broker.credentials.aws.keys import AccessKey
from broker.errors import BrokerError, Refusal

_FIELD = re.compile(rb"<(AccessKeyId|SecretAccessKey|SessionToken|Expiration)>([^<]*)</\1>")
_FIELD_COUNT = 4


def swap(body: bytes, placeholder: AccessKey) -> tuple[AccessKey, bytes]:
    """The real key, and the body without it. A body that is not as expected does not go on at all."""
    withheld = Refusal("the key in the response could not be captured, so the response is withheld")
    found = _FIELD.findall(body)
    fields = {name.decode(): html.unescape(text.decode("latin-1")) for name, text in found}
    if not len(found) == len(fields) == _FIELD_COUNT:
        raise withheld
    try:
        key = AccessKey.of(fields)
    except BrokerError:
        raise withheld from None
    shown = {
        b"AccessKeyId": placeholder.key_id,
        b"SecretAccessKey": placeholder.secret_key,
        b"SessionToken": placeholder.session_token,
    }
    body = _FIELD.sub(
        lambda field: b"<%b>%b</%b>" % (field[1], shown.get(field[1], field[2]), field[1]), body
    )
    if key.secret_key in body or (key.session_token and key.session_token in body):
        raise withheld
    return key, body
