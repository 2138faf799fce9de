"""A key with the default binding. `connect-to` sends every host to a server on loopback."""

import json
import ssl
from datetime import UTC, datetime, timedelta

import boto3
import httpx
import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from broker.binding import Binding
from broker.credentials.aws.loan import AwsLoan
from broker.hosts import Origin
from tests.support.minio import BUCKET, ROOT_KEY
from tests.support.servers import Server, authority_pem, response

REGION = "us-east-1"
SESSION_KEY = ROOT_KEY | {"SessionToken": "real/session+token=0123456789"}
ROLE = {"RoleArn": "arn:aws:iam::123456789012:role/admin", "RoleSessionName": "agent"}
S3_URL = "https://photos.s3.amazonaws.com/key"
NAMES = (
    "*.amazonaws.com",
    "*.s3.amazonaws.com",
    f"*.{REGION}.amazonaws.com",
    f"*.{REGION}.api.aws",
    f"*.execute-api.{REGION}.amazonaws.com",
)


@pytest.fixture(scope="module")
def module_server(fb):
    with Server(names=NAMES) as server:
        fb.configure("connect-to", f"::127.0.0.1:{server.port}")
        yield server


@pytest.fixture(scope="module")
def lease(fb, module_server):
    fb.set_secret("aws", json.dumps(SESSION_KEY), kind="aws")
    return fb.lease("aws")


def placeholder(lease):
    return lease["AWS_ACCESS_KEY_ID"], lease["AWS_SECRET_ACCESS_KEY"]


def client(lease, service, secret_key=None, **options):
    key_id, right_key = placeholder(lease)
    config = Config(proxies={"https": lease["HTTPS_PROXY"]}, retries={"total_max_attempts": 1}, **options)
    keys = {"aws_access_key_id": key_id, "aws_secret_access_key": secret_key or right_key}
    return boto3.client(service, REGION, verify=lease["AWS_CA_BUNDLE"], config=config, **keys)


def signed(lease, method, url, service, body=b"", **headers):
    request = AWSRequest(method, url, {name.replace("_", "-"): text for name, text in headers.items()}, body)
    SigV4Auth(Credentials(*placeholder(lease)), service, REGION).add_auth(request)
    return request


def send(lease, request):
    with lease.http() as http:
        return http.request(request.method, request.url, headers=dict(request.headers), content=request.data)


def assert_signed_with_the_real_key(seen, service):
    """As botocore would check what arrived."""
    fields = dict(part.split("=") for part in seen.headers["authorization"].replace(",", "").split()[1:])
    headers = {name: seen.headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest(seen.method, f"https://{seen.headers['host']}{seen.target}", headers, seen.body())
    request.context["timestamp"] = headers["x-amz-date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(*ROOT_KEY.values()), service, REGION)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert fields["Signature"] == signer.signature(text, request)
    assert fields["Credential"] == signer.scope(request)
    assert headers["x-amz-security-token"] == SESSION_KEY["SessionToken"]


def denial(call, **arguments):
    with pytest.raises(ClientError) as raised:
        call(**arguments)
    error = raised.value.response["Error"]
    assert error["Code"] in ("AccessDenied", "AccessDeniedException")
    return error["Message"]


def test_the_main_job_against_awss_own_names(own_fb, shared_minio):
    shared_minio.client().put_object(Bucket=BUCKET, Key="JULY 27.zip")
    own_fb.configure("connect-to", f"::127.0.0.1:{shared_minio.port}")
    own_fb.admin("secret", "set", "aws", "--kind", "aws", stdin=json.dumps(ROOT_KEY))
    assert BUCKET in own_fb.run("secret", "run", "aws", "s3", "ls").stdout
    assert "JULY 27.zip" in own_fb.run("secret", "run", "aws", "s3", "ls", BUCKET).stdout
    assert f"{BUCKET}.s3.amazonaws.com" in json.dumps(own_fb.audit())


@pytest.mark.parametrize(
    ("key", "path"), [("JULY 27.zip", "/JULY%2027.zip"), ("test%2F.txt", "/test%252F.txt")]
)
def test_an_s3_path_is_sent_and_signed_as_received(server, lease, key, path):
    client(lease, "s3").get_object(Bucket=BUCKET, Key=key)["Body"].read()
    assert server.seen[0].target == path
    assert_signed_with_the_real_key(server.seen[0], "s3")


def test_outside_s3_a_path_is_sent_as_received_and_signed_encoded_again(server, lease):
    client(lease, "bedrock-runtime").invoke_model(modelId="m-v1:0", body=b"{}")["body"].read()
    assert server.seen[0].target == "/model/m-v1%3A0/invoke"
    assert_signed_with_the_real_key(server.seen[0], "bedrock")


@pytest.mark.parametrize("size", [5, 3 << 20])
@pytest.mark.parametrize(
    "hashed_by", [{}, {"x_amz_content_sha256": "UNSIGNED-PAYLOAD"}], ids=["fb", "nobody"]
)
def test_an_upload_keeps_its_length(server, lease, size, hashed_by):
    assert send(lease, signed(lease, "PUT", S3_URL, "s3", b"x" * size, **hashed_by)).is_success
    [seen] = server.seen
    assert (seen.headers["content-length"], seen.body()) == (str(size), b"x" * size)
    assert "transfer-encoding" not in seen.headers
    assert_signed_with_the_real_key(seen, "s3")


def test_the_default_streaming_upload_passes_untouched(server, lease):
    server.answer(response())
    client(lease, "s3").put_object(Bucket=BUCKET, Key="key", Body=b"hello")
    assert server.seen[0].body() == b"5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n"
    assert_signed_with_the_real_key(server.seen[0], "s3")


@pytest.mark.parametrize("form", ["HMAC-SHA256-EVENTS", "ECDSA-P256-SHA256-PAYLOAD"])
def test_a_form_that_cannot_be_brokered_is_refused_by_name(server, lease, form):
    reply = send(
        lease, signed(lease, "PUT", S3_URL, "s3", b"0", x_amz_content_sha256=f"STREAMING-AWS4-{form}")
    )
    assert (reply.status_code, server.seen) == (403, [])
    assert form in reply.text


@pytest.mark.parametrize(
    ("service", "operation", "arguments"),
    [
        ("ecr", "get_authorization_token", {}),
        ("ec2", "create_key_pair", {"KeyName": "k"}),
        ("iam", "create_access_key", {}),
        ("iam", "create_service_specific_credential", {"UserName": "me", "ServiceName": "bedrock"}),
        ("iam", "reset_service_specific_credential", {"ServiceSpecificCredentialId": "A" * 20}),
    ],
)
def test_calls_that_return_keys_are_the_clients_own_access_denied(
    server, lease, service, operation, arguments
):
    assert "refused unless a rule allows it" in denial(
        getattr(client(lease, service), operation), **arguments
    )
    assert server.seen == []


@pytest.mark.parametrize(
    ("service", "query", "body"),
    [
        ("iam", "?Action=CreateAccessKey", b""),
        ("sts", "?Action=GetCallerIdentity", b"Action=GetSessionToken"),
        ("iam", "", b"%41ction=CreateAccess%4Bey"),
        ("iam", "", b"Action=ListUsers&Action=CreateAccessKey"),
    ],
)
def test_however_the_call_is_spelled(server, lease, service, query, body):
    reply = send(lease, signed(lease, "POST", f"https://{service}.amazonaws.com/{query}", service, body))
    assert (reply.status_code, server.seen) == (403, [])


@pytest.mark.parametrize(("service", "action"), [("sts", "GetCallerIdentity"), ("iam", "ListAccessKeys")])
def test_other_sts_and_iam_calls_pass(server, lease, service, action):
    form = f"Action={action}".encode()
    assert send(lease, signed(lease, "POST", f"https://{service}.amazonaws.com/", service, form)).is_success
    assert server.seen[0].body() == form
    assert_signed_with_the_real_key(server.seen[0], service)


@pytest.mark.parametrize(
    ("service", "operation"),
    [
        ("s3", "list_buckets"),
        ("ec2", "describe_regions"),
        ("sns", "list_topics"),
        ("dynamodb", "list_tables"),
        ("lambda", "list_functions"),
        ("route53", "list_hosted_zones"),
        ("cloudfront", "list_distributions"),
        ("eventbridgev2", "list_event_buses"),
    ],
)
def test_a_wrong_placeholder_signature_is_denied_in_each_protocol(server, lease, service, operation):
    assert "does not match" in denial(getattr(client(lease, service, secret_key="wrong"), operation))
    assert server.seen == []


@pytest.mark.parametrize("changed", [{"url": S3_URL + "2"}, {"method": "DELETE"}, {"data": b"other"}])
def test_a_request_changed_after_signing_is_denied(server, lease, changed):
    request = signed(lease, "PUT", S3_URL, "s3", b"hello")
    vars(request).update(changed)
    assert (send(lease, request).status_code, server.seen) == (403, [])


def test_a_sigv2_url_is_denied_with_the_reason(server, lease):
    url = client(lease, "s3", signature_version="s3").generate_presigned_url("list_buckets")
    assert "SigV2" in send(lease, AWSRequest("GET", url)).text
    assert server.seen == []


def test_a_customers_host_gets_only_the_placeholder(server, lease):
    request = signed(lease, "GET", f"https://a1b2.execute-api.{REGION}.amazonaws.com/", "execute-api")
    with httpx.Client(
        proxy=lease["HTTPS_PROXY"], verify=ssl.create_default_context(cadata=authority_pem())
    ) as http:
        http.get(request.url, headers=dict(request.headers))
    assert server.seen[0].headers["authorization"] == request.headers["Authorization"]
    assert "x-amz-security-token" not in server.seen[0].headers


def test_an_error_that_quotes_the_request_is_scrubbed(server, lease):
    server.handler = lambda seen: response(seen.raw, status="403 Forbidden")
    text = send(lease, signed(lease, "GET", S3_URL, "s3")).text
    assert lease["AWS_ACCESS_KEY_ID"] in text
    assert not [part for part in SESSION_KEY.values() if part in text]


def test_so_is_s3s_list_of_the_bytes_that_it_signed(server, lease):
    server.handler = lambda seen: response(seen.raw.hex(" ").encode(), status="403 Forbidden")
    text = send(lease, signed(lease, "GET", S3_URL, "s3")).text
    assert lease["AWS_ACCESS_KEY_ID"].encode().hex(" ") in text
    assert not [part for part in SESSION_KEY.values() if part.encode().hex(" ") in text]


def test_a_signature_covers_the_operation_though_the_clients_did_not(server, lease):
    request = signed(lease, "POST", f"https://sqs.{REGION}.amazonaws.com/", "sqs", b"{}")
    request.headers["X-Amz-Target"] = "AmazonSQS.ListQueues"
    assert send(lease, request).is_success
    assert ";x-amz-target" in server.seen[0].headers["authorization"]
    assert_signed_with_the_real_key(server.seen[0], "sqs")


def test_another_services_signature_does_not_hide_a_call_that_needs_none(server, lease):
    url = "https://sts.amazonaws.com/?Action=AssumeRoleWithWebIdentity"
    assert "cannot be signed for glacier" in send(lease, signed(lease, "GET", url, "glacier")).text
    assert server.seen == []


def test_where_a_key_goes_is_known_without_its_value():
    sts, store = Origin("https", "sts.amazonaws.com", 443), Origin("https", "localhost", 9000)
    for binding, reached in ((Binding(), [sts]), (Binding(hosts=(store.authority,)), [store])):
        assert [one for one in (sts, store) if AwsLoan.reaches(binding, one)] == reached


def test_nobody_gets_a_signature_for_a_time_of_their_choosing(server, lease, monkeypatch):
    next_year = datetime.now(UTC) + timedelta(days=366)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: next_year)
    request = signed(lease, "GET", S3_URL, "s3")
    assert send(lease, request).is_success
    assert server.seen[0].headers["x-amz-date"][:4] < request.headers["X-Amz-Date"][:4]
    assert_signed_with_the_real_key(server.seen[0], "s3")


def test_an_expired_key_is_denied_with_the_fix(fb, server):
    fb.set_secret("old", json.dumps(SESSION_KEY | {"Expiration": "2020-01-01T00:00:00Z"}), kind="aws")
    message = denial(client(fb.lease("old"), "s3").list_buckets)
    assert "old has expired" in message
    assert "fb secret set" in message
    assert server.seen == []


def test_a_binding_to_all_of_amazonaws_com_is_refused(fb):
    command = ("secret", "set", "wide", "--kind", "aws", "--host", "*.amazonaws.com")
    assert "strangers own names" in fb.admin(*command, stdin=json.dumps(ROOT_KEY), status=125).stderr
