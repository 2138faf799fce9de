"""Profiles, from `fb secret import` to the key that signs."""

import configparser
import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pexpect
import pytest
from botocore.exceptions import ClientError

from tests.support.fb import FB, eventually
from tests.support.moto import form_of, leased_client, signer_of
from tests.support.permissions import add_rule, answer, next_question, pending
from tests.support.servers import response
from tests.support.terminal import converse

KEY_ID, SECRET_KEY = "AKIAREALBASEKEY23456", "r3al+base/Secret9xQ2vLk7Tz1Bn5Wc8Yh4Jd00"
CREDENTIALS = f"[base]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET_KEY}\n"
CONFIG = """\
[profile staging]
role_arn = arn:aws:iam::123456789012:role/staging
source_profile = base
region = eu-west-1
[profile deeper]
role_arn = arn:aws:iam::123456789012:role/deeper
source_profile = staging
[profile prod]
role_arn = arn:aws:iam::123456789012:role/prod
source_profile = base
mfa_serial = arn:aws:iam::123456789012:mfa/phone
[profile sso]
sso_session = work
sso_account_id = 123456789012
sso_role_name = Dev
[sso-session work]
sso_region = us-east-1
sso_start_url = https://example.invalid/start
[profile store]
endpoint_url = https://localhost:1
aws_access_key_id = store
aws_secret_access_key = store-secret
"""


@pytest.fixture
def dot_aws(fb, moto):
    folder = fb.user_home / ".aws"
    (folder / "sso/cache").mkdir(parents=True, exist_ok=True)
    (folder / "config").write_text(CONFIG)
    (folder / "credentials").write_text(CREDENTIALS)
    if json.loads(fb.door("secrets")[0]):
        fb.api("/secrets/remove", {"name": "aws"})
    return folder


def bring_in(fb, *profiles, options=(), **more):
    return fb.admin("secret", "import", *(f"--aws-profile={one}" for one in profiles), *options, **more)


def sts_as(fb, profile):
    lease, files = fb.lease("aws"), configparser.ConfigParser()
    files.read(lease["AWS_SHARED_CREDENTIALS_FILE"])
    key = dict(zip(("AccessKeyId", "SecretAccessKey"), files[profile].values(), strict=True))
    return leased_client(lease, "sts", key)


@pytest.mark.parametrize("runner", ["secret", "thread"])
def test_the_cli_finds_the_same_profile_and_region_and_not_the_users_files(fb, moto, dot_aws, runner):
    bring_in(fb, "base", "staging")
    (dot_aws / "config").write_text("this is no longer a config file")
    script = "aws --profile staging sts get-caller-identity && cat $AWS_SHARED_CREDENTIALS_FILE && env"
    done = fb.run(runner, "run", "-s", "aws", "--", "sh", "-c", script)
    assert "assumed-role/staging" in done.stdout
    assert moto.seen[-1].headers["host"] == "sts.eu-west-1.amazonaws.com"
    assert not [part for part in (KEY_ID, SECRET_KEY, signer_of(moto.seen[-1])) if part in done.stdout]


def test_what_one_child_writes_into_its_config_does_not_reach_the_next(fb, dot_aws):
    bring_in(fb, "staging")
    fb.run("secret", "run", "-s", "aws", "sh", "-c", "echo 'region = elsewhere' > $AWS_CONFIG_FILE")
    assert "eu-west-1" in fb.run("secret", "run", "-s", "aws", "sh", "-c", "cat $AWS_CONFIG_FILE").stdout


def test_plaintext_goes_on_a_yes_and_a_later_role_finds_the_key_in_the_vault(fb, moto, dot_aws):
    assert "still there" in bring_in(fb, "base").stdout
    assert (dot_aws / "credentials").read_text() == CREDENTIALS
    command = ("--key-file", fb.key_file, "secret", "import", "--aws-profile", "base")
    assert "Removed" in converse(fb, *command, dialogue=("[y/N]", "y"))
    assert (dot_aws / "credentials").read_text() == "[base]\n"
    bring_in(fb, "deeper")
    assert "assumed-role/deeper" in sts_as(fb, "deeper").get_caller_identity()["Arn"]
    first, second = moto.calls("AssumeRole")
    assert signer_of(first) == KEY_ID != signer_of(second)


def test_a_key_for_another_store_does_not_join_those_for_aws(fb, dot_aws):
    bring_in(fb, "base")
    assert "--name" in bring_in(fb, "store", options=["--yes"], status=125).stderr
    assert "store-secret" in (dot_aws / "config").read_text()


def test_waiting_requests_share_one_renewal_and_the_next_comes_ahead_of_expiry(fb, moto, dot_aws):
    def slow_and_short_lived(seen):
        if form_of(seen)["Action"] == "AssumeRole" and len(moto.calls("AssumeRole")) == 1:
            time.sleep(0.3)
            soon = f"{datetime.now(UTC) + timedelta(seconds=63):%Y-%m-%dT%H:%M:%SZ}".encode()
            body = moto.serve(seen).partition(b"\r\n\r\n")[2]
            return response(re.sub(rb"(?<=<Expiration>)[^<]+", soon, body))
        return None

    bring_in(fb, "staging")
    moto.interfere, sts = slow_and_short_lived, sts_as(fb, "staging")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: sts.get_caller_identity(), range(8)))
    [first] = set(map(signer_of, moto.calls("GetCallerIdentity")[:1]))
    eventually(lambda: sts.get_caller_identity() and signer_of(moto.calls("GetCallerIdentity")[-1]) != first)
    assert len(moto.calls("AssumeRole")) == 2


def test_an_mfa_code_comes_through_one_approval_that_no_rule_answers(fb, moto, dot_aws):
    bring_in(fb, "prod")
    sts = sts_as(fb, "prod")
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(sts.get_caller_identity) for _ in range(3)]
        question = next_question(fb)
        add_rule(fb, "allow", "aws", "sts:*")
        assert "six-digit" in fb.admin("approvals", "allow", question["id"], stdin="12", status=125).stderr
        assert "mfa/phone" in fb.admin("approvals", "allow", question["id"], stdin="004711\n").stderr
        assert all("assumed-role/prod" in call.result()["Arn"] for call in calls)
    assert [form_of(seen)["TokenCode"] for seen in moto.calls("AssumeRole")] == ["004711"]
    assert '"004711"' not in json.dumps(fb.audit())


def test_a_late_code_from_the_picker_is_used_at_once(fb, moto, dot_aws, request):
    bring_in(fb, "prod")
    fb.configure("approval-wait", "0")
    request.addfinalizer(lambda: fb.configure("approval-wait", "45"))
    sts = sts_as(fb, "prod")
    with pytest.raises(ClientError, match="fb approvals allow"):
        sts.get_caller_identity()
    arguments = ["--key-file", str(fb.key_file), "approvals", "watch"]
    with pexpect.spawn(FB, arguments, env=fb.env, encoding="utf-8", timeout=60) as watch:
        for prompt, keys in (("Enter the code", "\r"), ("MFA code:", "oops\r"), ("six digits", "123 456\r")):
            watch.expect_exact(prompt)
            watch.send(keys)
        watch.expect_exact("Allowed.")
    eventually(lambda: moto.calls("AssumeRole"))
    assert "assumed-role/prod" in sts.get_caller_identity()["Arn"]


def test_a_refused_code_is_not_asked_for_again_at_once(fb, moto, dot_aws):
    bring_in(fb, "prod")
    sts = sts_as(fb, "prod")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(sts.get_caller_identity)
        answer(fb, next_question(fb), allow=False)
        assert "got no code" in str(call.exception())
    with pytest.raises(ClientError, match="got no code"):
        sts.get_caller_identity()
    assert (pending(fb), moto.seen) == ([], [])


@pytest.fixture
def log_in(moto, dot_aws):
    def portal(seen):
        if seen.target == "/token":
            return response(json.dumps({"accessToken": "good", "expiresIn": 3600}).encode())
        if not seen.target.startswith("/federation"):
            return None
        if seen.headers["x-amz-sso_bearer_token"] != "good":
            return response(b"{}", "X-Amzn-ErrorType: UnauthorizedException", status="401 Unauthorized")
        key = {"accessKeyId": "ASIAFROMSSO", "secretAccessKey": "sso-secret", "sessionToken": "sso-token"}
        return response(json.dumps({"roleCredentials": key | {"expiration": 4102444800000}}).encode())

    moto.interfere = portal
    path = dot_aws / f"sso/cache/{hashlib.sha1(b'work').hexdigest()}.json"
    return lambda **login: path.write_text(json.dumps(login))


def test_an_expired_sso_login_says_what_to_run_and_recovers(fb, moto, log_in):
    bring_in(fb, "sso")
    sts = sts_as(fb, "sso")
    for token, year in (("good", 2020), ("revoked", 2100)):
        log_in(accessToken=token, expiresAt=f"{year}-01-01T00:00:00Z")
        with pytest.raises(ClientError, match="aws sso login --profile sso"):
            sts.get_caller_identity()
    log_in(accessToken="good", expiresAt="2100-01-01T00:00:00Z")
    sts.get_caller_identity()
    assert signer_of(moto.seen[-1]) == "ASIAFROMSSO"


def test_an_sso_login_that_can_be_refreshed_is(fb, moto, log_in):
    bring_in(fb, "sso")
    log_in(
        accessToken="old", expiresAt="2020-01-01T00:00:00Z", clientId="c", clientSecret="s", refreshToken="r"
    )
    sts_as(fb, "sso").get_caller_identity()
    assert json.loads(moto.seen[0].body())["refreshToken"] == "r"
    assert signer_of(moto.seen[-1]) == "ASIAFROMSSO"
