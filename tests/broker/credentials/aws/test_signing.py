"""The other signing forms. MinIO, awscrt, botocore and AWS's vectors are the judges."""

import base64
import hashlib
import json
import random
import subprocess
import threading
import zlib
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from awscrt import auth
from awscrt import http as crt_http
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from broker.credentials.aws import sigv4
from broker.credentials.aws.chunks import Chain, signed_again
from broker.errors import Refusal
from tests.support.git_host import git_host
from tests.support.minio import BUCKET, ROOT_KEY
from tests.support.moto import NAMES, REGION, leased_client, signer_of
from tests.support.programs import need
from tests.support.servers import Server, chunk, response

KEY_ID, SECRET_KEY = ROOT_KEY.values()
EXPRESS_HOST = f"d--use1-az4--x-s3.s3express-use1-az4.{REGION}.amazonaws.com"
GLOBAL_HOST = "mfzwi23gnjvgw.mrap.accesspoint.s3-global.amazonaws.com"


@pytest.fixture(scope="module")
def module_server(fb):
    with Server(names=(*NAMES, EXPRESS_HOST, GLOBAL_HOST, "*.cn-north-1.amazonaws.com.cn")) as server:
        fb.configure("connect-to", f":443:127.0.0.1:{server.port}")
        yield server


@pytest.fixture(scope="module")
def lease(fb, module_server):
    fb.set_secret("aws", json.dumps(ROOT_KEY), kind="aws")
    return fb.lease("aws")


@pytest.fixture(scope="module")
def minio(shared_minio):
    return shared_minio


@pytest.fixture(scope="module")
def store(fb, minio):
    fb.set_secret("store", json.dumps(ROOT_KEY), kind="aws", hosts=[minio.host])
    return fb.lease("store")


def chunked(pieces, sign, trailer=b""):
    """`sign(kind, *hashes)` gives the next signature of a chain."""

    def digest(data):
        return hashlib.sha256(data).hexdigest().encode()

    frames = [
        b"%x;chunk-signature=%b\r\n%b\r\n" % (len(one), sign(b"PAYLOAD", digest(b""), digest(one)), one)
        for one in (*pieces, b"")
    ]
    if trailer:
        signature = sign(b"TRAILER", digest(trailer.replace(b"\r", b"") + b"\n"))
        frames[-1] = frames[-1][:-2] + b"%b\r\nx-amz-trailer-signature:%b\r\n\r\n" % (trailer, signature)
    return b"".join(frames)


def published_chain(secret_key=b"wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"):
    seed = b"4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9"
    authorization = sigv4.Authorization(b"", sigv4.Scope(b"20130524", b"us-east-1", b"s3"), [], seed)
    return Chain(sigv4.Signer(secret_key), b"20130524T000000Z", authorization)


async def pass_through(body, step):
    async def pieces():
        for start in range(0, len(body), step):
            yield body[start : start + step]

    return b"".join(
        [one async for one in signed_again(pieces(), published_chain(b"other"), published_chain())]
    )


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
@pytest.mark.parametrize("step", [1, 83, 65_600, 1 << 20])
async def test_chunks_and_trailer_come_out_as_aws_publishes_them(step):
    body = chunked(
        [b"a" * 65536, b"a" * 1024], published_chain(b"other").extend, b"first:1st\r\nsecond:2nd\r\nthird:3rd"
    )
    signed = await pass_through(body, step)
    assert len(signed) == len(body)
    assert b"400;chunk-signature=0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497" in signed
    assert signed.endswith(b":df5735bd9f3295cd9386572292562fefc93ba94e80a0a1ddcbd652c4e0a75e6c\r\n\r\n")


@pytest.mark.anyio
async def test_an_altered_cut_or_oversized_chunk_is_refused():
    body = chunked([b"hello"], published_chain(b"other").extend)
    for bad in (
        body.replace(b"hello", b"jello"),
        body[:100],
        body + b"more",
        b"fffffff" + body[1:],
        b"x" * 200,
    ):
        with pytest.raises(Refusal):
            await pass_through(bad, 50)


@pytest.mark.parametrize("form", ["PAYLOAD", "PAYLOAD-TRAILER"])
def test_minio_accepts_signed_chunks(minio, store, form):
    content = random.Random(0).randbytes(300_000)
    pieces = [content[at : at + 65536] for at in range(0, len(content), 65536)]
    checksum = b"x-amz-checksum-crc32:" + base64.b64encode(zlib.crc32(content).to_bytes(4))
    trailer = checksum if "TRAILER" in form else b""
    headers = {
        "X-Amz-Content-SHA256": f"STREAMING-AWS4-HMAC-SHA256-{form}",
        "X-Amz-Decoded-Content-Length": str(len(content)),
        "Content-Encoding": "aws-chunked",
    } | ({"X-Amz-Trailer": "x-amz-checksum-crc32"} if trailer else {})
    request = AWSRequest("PUT", f"https://{minio.host}/{BUCKET}/{form}", headers)
    secret_key = store["AWS_SECRET_ACCESS_KEY"]
    SigV4Auth(Credentials(store["AWS_ACCESS_KEY_ID"], secret_key), "s3", REGION).add_auth(request)
    seed = sigv4.parse_authorization(request.headers["Authorization"].encode())
    chain = Chain(sigv4.Signer(secret_key.encode()), request.headers["X-Amz-Date"].encode(), seed)
    with store.http() as http:
        reply = http.put(
            request.url, headers=dict(request.headers), content=chunked(pieces, chain.extend, trailer)
        )
    assert reply.is_success, reply.text
    assert minio.client().get_object(Bucket=BUCKET, Key=form)["Body"].read() == content


def test_a_presigned_url_works_through_the_proxy_alone_and_until_it_expires(minio, store, monkeypatch):
    s3, where = leased_client(store, "s3", signature_version="s3v4"), {"Bucket": BUCKET, "Key": "a b+é"}
    put, get = (s3.generate_presigned_url(f"{verb}_object", where, 60) for verb in ("put", "get"))
    with store.http() as http:
        assert http.put(put, content=b"hello").is_success
        assert http.get(get).text == "hello"
        assert http.delete(get).status_code == 403
        assert httpx.get(get, verify=False, trust_env=False).status_code == 403
        turn_back_the_clock(monkeypatch)
        assert "has expired" in http.get(s3.generate_presigned_url("get_object", where, 60)).text


def turn_back_the_clock(monkeypatch):
    monkeypatch.setattr(
        "botocore.crt.auth.get_current_datetime", lambda **_: datetime.now(UTC) - timedelta(hours=1)
    )


def test_a_request_that_waited_an_hour_is_signed_with_a_fresh_time(minio, store, monkeypatch):
    turn_back_the_clock(monkeypatch)
    with pytest.raises(ClientError, match="RequestTimeTooSkewed"):
        minio.client().list_buckets()
    assert leased_client(store, "s3").list_buckets()["Buckets"]


def test_minio_accepts_a_captured_key(minio, store):
    role = {"RoleArn": "arn:minio:iam:::role/unused", "RoleSessionName": "test"}
    shown = leased_client(store, "sts").assume_role(**role)["Credentials"]
    assert shown["SessionToken"].startswith("fb1")
    assert leased_client(store, "s3", shown).list_buckets()["Buckets"]


def test_sigv4a_from_awscrt_is_checked_and_made_again(server, lease):
    config = auth.AwsSigningConfig(
        auth.AwsSigningAlgorithm.V4_ASYMMETRIC,
        credentials_provider=auth.AwsCredentialsProvider.new_static(
            lease["AWS_ACCESS_KEY_ID"], lease["AWS_SECRET_ACCESS_KEY"]
        ),
        region="*",
        service="s3",
        signed_body_header_type=auth.AwsSignedBodyHeaderType.X_AMZ_CONTENT_SHA_256,
    )
    request = crt_http.HttpRequest("GET", "/key", crt_http.HttpHeaders([("Host", GLOBAL_HOST)]))
    headers = dict(auth.aws_sign_request(request, config).result().headers)
    with lease.http() as http:
        assert http.get(f"https://{GLOBAL_HOST}/other", headers=headers).status_code == 403
        assert http.get(f"https://{GLOBAL_HOST}/key", headers=headers).is_success
    fields = {name.encode(): value.encode() for name, value in server.seen[0].headers.items()}
    claimed = sigv4.parse_authorization(fields[b"authorization"])
    scope, names, signature = claimed.scope, claimed.signed_headers, claimed.signature
    canonical = sigv4.canonical_request(b"GET", b"/key\n", fields, names, sigv4.EMPTY_HASH)
    text = sigv4.string_to_sign(fields[b"x-amz-date"], scope, canonical)
    assert (scope.region, fields[b"x-amz-region-set"]) == (None, b"*")
    assert sigv4.Signer(SECRET_KEY.encode(), KEY_ID.encode()).verify(scope, text, signature)


def test_an_s3_express_session_is_captured(server, lease):
    session = (
        b"<CreateSessionResult><Credentials><AccessKeyId>EXPRESSKEY</AccessKeyId>"
        b"<SecretAccessKey>express-secret</SecretAccessKey><SessionToken>express-token</SessionToken>"
        b"<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"
    )
    server.handler = lambda seen: response(session if "session" in seen.target else b"hello")
    s3, bucket = leased_client(lease, "s3"), EXPRESS_HOST.partition(".")[0]
    assert s3.get_object(Bucket=bucket, Key="key")["Body"].read() == b"hello"
    assert list(map(signer_of, server.seen)) == [KEY_ID, "EXPRESSKEY"]
    assert server.seen[1].headers["x-amz-s3session-token"] == "express-token"
    assert "express-" not in str(s3.create_session(Bucket=bucket)["Credentials"])


def event(payload):
    headers = b"".join(
        b"%c%b\7%b%b" % (len(name), name, len(value).to_bytes(2), value)
        for name, value in ((b":message-type", b"event"), (b":event-type", b"chunk"))
    )
    prelude = (len(headers + payload) + 16).to_bytes(4) + len(headers).to_bytes(4)
    message = prelude + zlib.crc32(prelude).to_bytes(4) + headers + payload
    return message + zlib.crc32(message).to_bytes(4)


def test_an_event_arrives_before_the_next_is_sent(server, lease):
    arrived = threading.Event()

    def stream(seen):
        seen.body()
        seen.send(
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(event(b'{"bytes":"b25l"}'))
        )
        return chunk(event(b'{"bytes":"dHdv"}')) + chunk(b"") if arrived.wait(10) else None

    server.handler = stream
    bedrock = leased_client(lease, "bedrock-runtime")
    events = iter(bedrock.invoke_model_with_response_stream(modelId="m", body=b"{}")["body"])
    assert next(events)["chunk"]["bytes"] == b"one"
    arrived.set()
    assert next(events)["chunk"]["bytes"] == b"two"


def test_another_partition(server, lease):
    server.answer(response(b"{}"))
    leased_client(lease, "dynamodb", region="cn-north-1").list_tables()
    assert server.seen[0].headers["host"] == "dynamodb.cn-north-1.amazonaws.com.cn"
    assert signer_of(server.seen[0]) == KEY_ID


def test_a_presigned_form_and_a_nested_url_are_refused_by_name(server, lease):
    form = leased_client(lease, "s3", signature_version="s3v4").generate_presigned_post(BUCKET, "key")
    with lease.http() as http:
        assert "presigned POST" in http.post(form["url"], data=form["fields"], files={"file": b"x"}).text
    with pytest.raises(ClientError, match="presigned URL in its body"):
        leased_client(lease, "ec2").copy_snapshot(SourceRegion="eu-west-1", SourceSnapshotId="snap-1")
    assert server.seen == []


CLI_HELPER = "-c credential.helper= -c 'credential.helper=!aws codecommit credential-helper'"
CLI_HELPER += " -c credential.UseHttpPath=true"


@pytest.mark.parametrize("helper", ["", CLI_HELPER], ids=["fb's helper", "the CLI's helper"])
def test_git_clones_from_and_pushes_to_codecommit(fb, server, lease, tmp_path, helper):
    host, path = f"git-codecommit.{REGION}.amazonaws.com", "/v1/repos/site"
    subprocess.run([need("git"), "init", "-q", "--bare", f"{tmp_path}{path}"], check=True)

    def check_as_botocore_would(seen):
        login = base64.b64decode(seen.headers.get("authorization", "").removeprefix("Basic ")).decode()
        request = AWSRequest()
        request.context["timestamp"] = moment = login.removeprefix(f"{KEY_ID}:")[:15]
        signer = SigV4Auth(Credentials(KEY_ID, SECRET_KEY), "codecommit", REGION)
        text = signer.string_to_sign(request, f"GIT\n{path}\n\nhost:{host}\n\nhost\n")
        return git_host(tmp_path, f"{moment}Z{signer.signature(text, request)}")(seen)

    server.handler = check_as_botocore_would
    git = f"git -c user.name=a -c user.email=a@example.invalid {helper}"
    script = f"{git} clone https://{host}{path} && cd site && {git} commit --allow-empty -m one && {git} push"
    fb.run("secret", "run", "-s", "aws", "sh", "-c", script, cwd=tmp_path)
    assert fb.audit()[-1]["operation"] == "codecommit:GitPush"
