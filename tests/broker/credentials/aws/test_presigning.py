import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.minio import BUCKET, ROOT_KEY
from tests.support.permissions import add_rule, answer, next_question, start_afresh

KEY = "a b+é%2F?.txt"
PRESIGN = ("secret", "presign", "aws", f"s3://{BUCKET}/{KEY}")


@pytest.fixture(scope="module")
def module_minio(shared_minio):
    shared_minio.client().put_object(Bucket=BUCKET, Key=KEY, Body=b"hello")
    return shared_minio


@pytest.fixture
def minio(fb, module_minio):
    start_afresh(fb)
    module_minio.store(fb)
    return module_minio


@pytest.mark.parametrize("in_thread", [False, True], ids=["bare, long-term key", "thread, session key"])
def test_a_url_that_works_anywhere_comes_after_an_approval(fb, minio, in_thread):
    key = minio.temporary_key() if in_thread else ROOT_KEY
    minio.store(fb, key)
    add_rule(fb, "allow", "aws", "s3:*")
    prefix = ("thread", "run", "-s", "aws", "fb") if in_thread else ()
    with ThreadPoolExecutor() as pool:
        done = pool.submit(fb.run, *prefix, *PRESIGN, "--expires-in", "60")
        question = next_question(fb)
        assert "60 s" in question["reason"]
        answer(fb, question)
        url = done.result().stdout.strip()
    assert httpx.get(url, verify=False, trust_env=False).text == "hello"
    assert "X-Amz-Expires=60&" in url
    assert key["SecretAccessKey"] not in url
    assert "presign" in [record["event"] for record in fb.audit()]


def test_it_is_refused_with_nobody_to_ask_and_for_an_object_that_is_denied(fb, minio):
    assert "approval" in fb.run(*PRESIGN, "--no-interactive", status=126).stderr
    add_rule(fb, "deny", "aws", f"s3:GetObject s3://{BUCKET}")
    assert "denied" in fb.run(*PRESIGN, status=126).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--expires-in", "604800"), "3600"),
        (("--profile", "absent"), "no profile"),
        (("--region", "a/b"), "--region"),
    ],
)
def test_bad_input(fb, minio, options, cause):
    assert cause in fb.run(*PRESIGN, *options, status=125).stderr


def test_at_aws_the_bucket_is_in_the_host_unless_it_has_a_dot(fb, minio):
    fb.set_secret("real", json.dumps(ROOT_KEY), kind="aws")
    add_rule(fb, "allow", "aws", "fb:Presign")
    for bucket, start in (
        ("logs", "logs.s3.eu-west-1.amazonaws.com/"),
        ("a.b", "s3.eu-west-1.amazonaws.com/a.b/"),
    ):
        url = fb.run("secret", "presign", "real", f"s3://{bucket}/key", "--region", "eu-west-1").stdout
        assert url.startswith(f"https://{start}key?")


@pytest.mark.parametrize(
    "command",
    [
        "s3 presign s3://b/k",
        "--region eu-west-1 eks get-token --cluster-name c",
        "rds generate-db-auth-token",
    ],
)
def test_commands_that_sign_for_someone_else_are_refused(fb, minio, command):
    assert "works for nobody" in fb.run("secret", "run", "aws", *command.split(), status=126).stderr
