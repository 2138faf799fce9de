"""Rules, presets and captured keys, as boto3 meets them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore import UNSIGNED
from botocore.exceptions import ClientError

from tests.support.minio import ROOT_KEY
from tests.support.moto import leased_client, signer_of
from tests.support.permissions import add_rule, answer, next_question
from tests.support.servers import response

ROLE = {"RoleArn": "arn:aws:iam::123456789012:role/admin", "RoleSessionName": "agent"}


@pytest.fixture(scope="module")
def module_lease(fb, module_moto):
    fb.set_secret("aws", json.dumps(ROOT_KEY), kind="aws")
    module_moto.client("s3").create_bucket(Bucket="photos")
    module_moto.client("secretsmanager").create_secret(Name="db", SecretString="hunter2 & <more>")
    module_moto.client("ssm").put_parameter(Name="db", Value="hunter2", Type="SecureString")
    return fb.lease("aws")


@pytest.fixture
def lease(fb, moto, module_lease):
    limit(fb, "full")
    return module_lease


def limit(fb, access):
    fb.api("/secrets/bind", {"name": "aws", "binding": {"access": access}})


def denial(call, **arguments):
    with pytest.raises(ClientError, match="AccessDenied") as raised:
        call(**arguments)
    return raised.value.response["Error"]["Message"]


def approved(fb, call, **arguments):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(call, **arguments)
        answer(fb, question := next_question(fb))
        return question["action"], result.result()


def test_a_rule_matches_operation_and_region_and_is_named(fb, lease):
    add_rule(fb, "deny", "aws", "sqs:List* eu-*")
    leased_client(lease, "sqs").list_queues()
    assert fb.audit()[-1]["operation"] == "sqs:ListQueues"
    message = denial(leased_client(lease, "sqs", region="eu-west-1").list_queues)
    assert "sqs:ListQueues in eu-west-1" in message
    assert "sqs:List* eu-*" in message


def test_a_rule_on_a_key_holds_for_every_way_to_it(fb, moto, lease):
    for operation in ("GetObject", "PutObject", "DeleteObject"):
        add_rule(fb, "deny", "aws", f"s3:{operation} s3://photos/private/*")
    s3, private = leased_client(lease, "s3"), {"Bucket": "photos", "Key": "private/a b"}
    s3.put_object(Bucket="photos", Key="public")
    denial(s3.get_object, **private)
    denial(s3.copy_object, Bucket="photos", Key="public", CopySource=private)
    denial(s3.copy_object, **private, CopySource="photos/public")
    denial(s3.complete_multipart_upload, **private, UploadId="1")
    denial(s3.delete_objects, Bucket="photos", Delete={"Objects": [{"Key": "x"}, {"Key": private["Key"]}]})
    assert len(moto.seen) == 1


def test_read_only_excludes_writes_credentials_and_stored_secrets_whatever_the_rules(fb, moto, lease):
    limit(fb, "read-only")
    add_rule(fb, "allow", "aws", "*")
    leased_client(lease, "s3").list_buckets()
    leased_client(lease, "ssm").get_parameter(Name="db")
    assert "--access read-only" in denial(leased_client(lease, "s3").delete_bucket, Bucket="photos")
    denial(leased_client(lease, "ssm").get_parameter, Name="db", WithDecryption=True)
    denial(leased_client(lease, "secretsmanager").get_secret_value, SecretId="db")
    denial(leased_client(lease, "ecr").get_authorization_token)
    denial(leased_client(lease, "sts").get_session_token)
    sso = leased_client(lease, "sso", signature_version=UNSIGNED)
    assert "read-only" in denial(sso.get_role_credentials, roleName="r", accountId="1", accessToken="t")
    assert len(moto.seen) == 2


def test_ask_writes_asks_about_writes_alone(fb, lease):
    limit(fb, "ask-writes")
    s3 = leased_client(lease, "s3")
    s3.list_buckets()
    asked, _ = approved(fb, s3.put_object, Bucket="photos", Key="new")
    assert asked == "call s3:PutObject in us-east-1 on s3://photos/new"


def test_a_stored_secret_asks_and_then_arrives_unaltered(fb, lease):
    asked, found = approved(fb, leased_client(lease, "secretsmanager").get_secret_value, SecretId="db")
    assert "secretsmanager:GetSecretValue" in asked
    assert found["SecretString"] == "hunter2 & <more>"


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [("assume_role", ROLE), ("get_session_token", {}), ("get_federation_token", {"Name": "agent"})],
)
def test_a_key_from_sts_is_captured_and_signed_for_under_the_same_rules(
    fb, moto, lease, operation, arguments
):
    sent = []
    moto.interfere = lambda seen: sent.append(far_from_expiry(moto.serve(seen))) or sent[-1]
    shown = getattr(leased_client(lease, "sts"), operation)(**arguments)["Credentials"]
    assert not [part for part in shown.values() if str(part).encode() in sent[0]]
    leased_client(lease, "s3", shown).list_buckets()
    assert signer_of(moto.seen[-1]).encode() in sent[0]
    assert moto.seen[-1].headers["x-amz-security-token"].encode() in sent[0]
    add_rule(fb, "deny", "aws", "s3:ListBuckets")
    denial(leased_client(lease, "s3", shown).list_buckets)


def far_from_expiry(reply, year=b"2100"):
    return re.sub(rb"(?<=<Expiration>)\d{4}", year, reply)


def test_a_captured_key_ends_with_its_lease_and_at_its_expiry(fb, moto, lease):
    shown = leased_client(lease, "sts").get_session_token()["Credentials"]
    assert "has ended" in denial(leased_client(fb.lease("aws"), "s3", shown).list_buckets)
    moto.interfere = lambda seen: far_from_expiry(moto.serve(seen), b"2020")
    shown = leased_client(lease, "sts").get_session_token()["Credentials"]
    assert "expired" in denial(leased_client(lease, "s3", shown).list_buckets)


def test_a_stale_role_in_the_clis_cache_does_not_break_the_next_run(fb, moto, lease, tmp_path):
    config = tmp_path / "config"
    config.write_text(f"[profile admin]\nrole_arn = {ROLE['RoleArn']}\ncredential_source = Environment\n")
    command = ("secret", "run", "aws", "--profile", "admin", "sts", "get-caller-identity")
    for _ in range(2):
        assert "assumed-role/admin" in fb.run(*command, env={"AWS_CONFIG_FILE": str(config)}).stdout
    [cached] = (fb.user_home / ".aws/cli/cache").iterdir()
    assert not [seen for seen in moto.seen if signer_of(seen) in cached.read_text()]
    assert ["user-agent" in seen.headers for seen in moto.calls("AssumeRole")] == [True, False]


def test_a_key_in_a_form_that_cannot_be_captured_is_withheld(moto, lease):
    moto.answer(response(b'{"SecretAccessKey": "a real one"}'))
    with pytest.raises(Exception, match="withheld") as raised:
        leased_client(lease, "sts").get_session_token()
    assert "a real one" not in str(raised.value)


def test_a_call_that_returns_keys_and_needs_no_signature_is_denied_too(moto, lease):
    unsigned = {"signature_version": UNSIGNED}
    sts, sso = (leased_client(lease, name, **unsigned) for name in ("sts", "sso"))
    assert "WithWebIdentity" in denial(sts.assume_role_with_web_identity, **ROLE, WebIdentityToken="jwt1")
    assert "GetRoleCredentials" in denial(
        sso.get_role_credentials, roleName="r", accountId="1", accessToken="t"
    )
    assert moto.seen == []


def test_the_iam_draft_has_what_succeeded_and_marks_what_is_unsure(fb, moto):
    fb.set_secret("drafted", json.dumps(ROOT_KEY), kind="aws")
    assert "no call" in fb.run("report", "--iam", "drafted", status=125).stderr
    lease = fb.lease("drafted")
    s3 = leased_client(lease, "s3")
    s3.create_bucket(Bucket="drafts")
    s3.put_object(Bucket="drafts", Key="a")
    s3.copy_object(Bucket="drafts", Key="b", CopySource="drafts/a")
    s3.list_objects_v2(Bucket="drafts")
    leased_client(lease, "sqs").list_queues()
    moto.answer(response(b"{}"))
    leased_client(lease, "apigateway").get_rest_apis()
    moto.answer(response(b'{"__type": "AccessDeniedException"}', status="400 Bad Request"))
    denial(leased_client(lease, "dynamodb").list_tables)

    done = fb.run("report", "--iam", "drafted")
    statements = [
        (one["Sid"][:-1], one["Resource"], one["Action"]) for one in json.loads(done.stdout)["Statement"]
    ]
    assert statements == [
        ("Used", "*", ["sqs:ListQueues"]),
        ("Used", "arn:aws:s3:::drafts", ["s3:CreateBucket", "s3:ListBucket"]),
        ("Used", "arn:aws:s3:::drafts/*", ["s3:GetObject", "s3:PutObject"]),
        ("UnsureOfTheseActions", "*", ["apigateway:GetRestApis"]),
    ]
    assert "never succeeded: dynamodb:ListTables" in done.stderr
