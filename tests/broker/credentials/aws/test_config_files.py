import hashlib

import pytest

from broker.credentials.aws.config_files import ConfigFiles
from broker.errors import BrokerError

CREDENTIALS = """\
# mine
[base]
aws_access_key_id = AKIABASE
AWS_SECRET_ACCESS_KEY: base-secret
region = eu-west-1

[other]
aws_access_key_id = AKIAOTHER
aws_secret_access_key = other-secret
"""
CONFIG = """\
[profile first]
role_arn = arn:aws:iam::1:role/first
source_profile = base
mfa_serial = arn:mfa
[profile "the second"]
role_arn = arn:aws:iam::1:role/second
source_profile = first
region = us-west-2
[profile own]
role_arn = arn:aws:iam::1:role/own
source_profile = own
aws_access_key_id = AKIAOWN
aws_secret_access_key = own-secret
[profile sso]
sso_session = work
sso_account_id = 123456789012
sso_role_name = Dev
[sso-session work]
sso_region = eu-central-1
sso_start_url = https://example.invalid/start
[profile process]
credential_process = helper
[profile snapshot]
aws_access_key_id = ASIA
aws_secret_access_key = snapshot-secret
aws_session_token = token
[profile typo]
role_arn = nonsense
source_profile = base
[profile half]
aws_access_key_id = AKIAHALF
[profile ping]
role_arn = arn:aws:iam::1:role/ping
source_profile = pong
[profile pong]
role_arn = arn:aws:iam::1:role/pong
source_profile = ping
[default]
region = us-east-2
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in (("config", CONFIG), ("shared_credentials", CREDENTIALS)):
        (tmp_path / name).write_text(text)
        monkeypatch.setenv(f"AWS_{name.upper()}_FILE", str(tmp_path / name))
    return tmp_path


def test_a_chain_is_followed_to_its_key(folder):
    assert ConfigFiles().resolve("the second") == {
        "region": "us-west-2",
        "roles": [
            {"RoleArn": "arn:aws:iam::1:role/first", "SerialNumber": "arn:mfa"},
            {"RoleArn": "arn:aws:iam::1:role/second"},
        ],
        "source": "base",
        "key": {"AccessKeyId": "AKIABASE", "SecretAccessKey": "base-secret"},
    }
    assert ConfigFiles().resolve("own")["roles"] == [{"RoleArn": "arn:aws:iam::1:role/own"}]


def test_an_sso_login_is_where_the_cli_keeps_it(folder):
    sso = ConfigFiles().resolve("sso")["sso"]
    assert sso["login_file"].endswith(f"/.aws/sso/cache/{hashlib.sha1(b'work').hexdigest()}.json")
    assert sso["region"] == "eu-central-1"


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("process", "credential_process"),
        ("snapshot", "aws_session_token"),
        ("half", "needs both"),
        ("ping", "loop"),
        ("absent", "it has first"),
    ],
)
def test_what_cannot_be_imported_says_why(folder, profile, cause):
    with pytest.raises(BrokerError, match=cause):
        ConfigFiles().resolve(profile)


def test_only_what_can_be_imported_is_found(folder):
    assert set(ConfigFiles().importable()) == {"base", "other", "first", "the second", "own", "sso"}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_removal_takes_the_keys_and_nothing_else(folder, ending):
    path = folder / "shared_credentials"
    path.unlink()
    path.symlink_to("dotfile")
    path.write_bytes(CREDENTIALS.replace("\n", ending).encode())
    ConfigFiles().remove_keys({"base", "own"})
    kept = [line for line in CREDENTIALS.split("\n") if "AKIABASE" not in line and "base-secret" not in line]
    assert (folder / "dotfile").read_bytes() == ending.join(kept).encode()
    assert "own-secret" not in (folder / "config").read_text()
    assert "snapshot-secret" in (folder / "config").read_text()


def test_a_key_that_changed_since_it_was_read_is_not_removed(folder):
    files = ConfigFiles()
    (folder / "shared_credentials").write_text(CREDENTIALS.replace("base-secret", "newer-secret"))
    with pytest.raises(BrokerError, match="changed"):
        files.remove_keys({"base"})
    assert "newer-secret" in (folder / "shared_credentials").read_text()


def test_a_broken_file_is_named_and_not_quoted(folder):
    (folder / "shared_credentials").write_text("aws_secret_access_key = base-secret\n")
    with pytest.raises(BrokerError, match="shared_credentials cannot be parsed") as raised:
        ConfigFiles()
    assert "base-secret" not in str(raised.value)


@pytest.mark.parametrize("written", ['"base-secret"', "base-secret  # laptop", "base-secret ; laptop"])
def test_quotes_or_a_comment_are_not_stored_as_part_of_a_key(folder, written):
    (folder / "shared_credentials").write_text(CREDENTIALS.replace("base-secret", written))
    with pytest.raises(BrokerError, match="quotes around its key, or a comment"):
        ConfigFiles().resolve("base")


@pytest.mark.parametrize("lines", ["", "s3 =\n  ", "services = local\n[services local]\ns3 =\n  "])
def test_another_stores_endpoint_is_found_wherever_it_is_written(folder, lines):
    (folder / "config").write_text(f"[profile base]\n{lines}endpoint_url = https://localhost:9000\n")
    assert [ConfigFiles().endpoint(name) for name in ("base", "other")] == ["https://localhost:9000", None]
