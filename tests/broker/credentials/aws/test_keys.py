import json
from datetime import UTC, datetime

import pytest

from broker.credentials.aws.keys import AccessKey
from broker.errors import BrokerError
from tests.support.fb import MARKER

KEY = {"Version": 1, "AccessKeyId": "AKIAEXAMPLE", "SecretAccessKey": MARKER}


@pytest.mark.parametrize("expiration", ["2030-01-01T00:00:00Z", "2030-01-01T02:00:00+02:00", "2030-01-01"])
def test_exported_credentials_survive_storage(expiration):
    exported = json.dumps(KEY | {"SessionToken": "session-token-1", "Expiration": expiration}, indent=2)
    stored = AccessKey.parse(exported.encode()).to_json()
    expected = AccessKey(
        b"AKIAEXAMPLE", MARKER.encode(), b"session-token-1", datetime(2030, 1, 1, tzinfo=UTC)
    )
    assert AccessKey.parse(stored) == expected
    assert MARKER not in repr(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        (f"export AWS_SECRET_ACCESS_KEY={MARKER}", "not JSON"),
        (json.dumps(KEY)[:-1], "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        (json.dumps([KEY]), "not a JSON object"),
        (json.dumps({"SecretAccessKey": MARKER}), "AccessKeyId"),
        (json.dumps(KEY | {"AccessKeyId": "a/b"}), "AccessKeyId"),
        (json.dumps(KEY | {"SecretAccessKey": "short"}), "SecretAccessKey"),
        (json.dumps(KEY | {"SecretAccessKey": [MARKER]}), "SecretAccessKey"),
        (json.dumps(KEY | {"SessionToken": f"{MARKER}\r\nX: y"}), "SessionToken"),
        (json.dumps(KEY | {"Expiration": "2030-13-01"}), "Expiration"),
    ],
)
def test_bad_input_is_named_and_not_quoted(text, cause):
    with pytest.raises(BrokerError, match=cause) as raised:
        AccessKey.parse(text.encode())
    assert MARKER not in str(raised.value)


def test_the_command_says_so_in_one_line_and_stores_nothing(fb):
    done = fb.admin("secret", "set", "aws", "--kind", "aws", stdin=MARKER, status=125)
    [line] = done.stderr.splitlines()
    assert "aws configure export-credentials" in line
    assert MARKER not in line
    assert fb.json("secret", "list") == []
