"""Requests that MinIO reads as another operation or key than they seem to name."""

import base64
import hashlib

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.minio import BUCKET
from tests.support.permissions import add_rule

PRIVATE = f"{BUCKET}/private/a"


@pytest.fixture(scope="module")
def send(fb, shared_minio):
    shared_minio.store(fb)
    fb.configure("approval-wait", "0")
    for pattern in (
        *(f"s3:{verb}Object s3://{PRIVATE}" for verb in ("Get", "Put", "Delete")),
        "s3:*teBucket",
    ):
        add_rule(fb, "deny", "aws", pattern)
    lease = fb.lease("aws")
    signer = S3SigV4Auth(
        Credentials(lease["AWS_ACCESS_KEY_ID"], lease["AWS_SECRET_ACCESS_KEY"]), "s3", "us-east-1"
    )

    def send(method, target, headers=(), body=b""):
        digest = {"Content-MD5": base64.b64encode(hashlib.md5(body).digest()).decode()}
        request = AWSRequest(method, f"https://{shared_minio.host}{target}", dict(headers) | digest, body)
        signer.add_auth(request)
        return http.request(method, request.url, headers=dict(request.headers), content=body)

    with lease.http() as http:
        yield send


def copy_from(source):
    return "PUT", f"/{BUCKET}/copy", {"x-amz-copy-source": source}


@pytest.mark.parametrize(
    "parts",
    [
        *((method, f"/{BUCKET}//private/a") for method in ("GET", "PUT", "DELETE")),
        ("POST", f"/{BUCKET}?delete", {}, b"<Delete><Object><Key>private//a</Key></Object></Delete>"),
        copy_from(f"{BUCKET}//private/a"),
        copy_from(f"{PRIVATE}#x"),
        copy_from(f"//host/{PRIVATE}"),
        copy_from(f"arn:/{PRIVATE}"),
        ("GET", f"/{PRIVATE}?annotation"),
        ("PUT", f"/{PRIVATE}?encryption"),
        ("DELETE", "/absent?ownershipControls"),
        ("PUT", "/absent?website"),
        ("PUT", f"/{BUCKET}/a.tar", {"x-amz-meta-snowball-auto-extract": "true"}),
        ("DELETE", f"/{BUCKET}/private", {"x-minio-force-delete": "true"}),
        ("GET", "/minio/admin/v3/export-iam"),
    ],
    ids=str,
)
def test_a_rule_holds_however_minio_reads_the_request(send, parts):
    reply = send(*parts)
    assert (reply.status_code, "<Message>fb: " in reply.text) == (403, True)


def test_ordinary_requests_still_pass(send):
    assert send("PUT", f"/{BUCKET}/a%23b%3Ac").is_success
    assert send(*copy_from(f"/{BUCKET}/a%23b:c")).is_success
    assert send("DELETE", f"/{BUCKET}?tagging").is_success
