import hashlib
import json
from urllib.parse import quote

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from hypothesis import example, given
from hypothesis import strategies as st

from broker.credentials.aws import sigv4
from broker.proxy.messages import Message
from tests.support.programs import shared_cases


def pytest_generate_tests(metafunc):
    for name in {"case", "v4a_case"}.intersection(metafunc.fixturenames):
        try:
            folder = shared_cases("sigv4/v4" if name == "case" else "sigv4/v4a")
            complete = sorted(path.parent for path in folder.glob("*/header-signature.txt"))
            cases = [pytest.param(path, id=path.name) for path in complete]
        except pytest.skip.Exception as absent:
            cases = [pytest.param(None, marks=pytest.mark.skip(reason=str(absent)))]
        metafunc.parametrize(name, cases)


def parse_request(text):
    head, _, body = text.partition(b"\n\n")
    first, *lines = head.replace(b"\n ", b" ").split(b"\n")
    method, target = first.removesuffix(b" HTTP/1.1").split(b" ", 1)
    return method, target, [tuple(line.split(b":", 1)) for line in lines], body


def fields_of(headers):
    message = Message()
    message.headers = headers
    message.index_fields()
    return message.fields


def test_awss_own_suite(case):
    context = json.loads((case / "context.json").read_text())
    method, target, headers, body = parse_request((case / "header-signed-request.txt").read_bytes())
    header = dict(headers)[b"Authorization"]
    claimed = sigv4.parse_authorization(header)
    # The suite switches normalising off with a flag. In fb, as at AWS, it is off for S3.
    rules = claimed.scope.service if context["normalize"] else b"s3"
    if rules == b"s3":
        target = target.replace(b" ", b"%20")  # S3 signs the path as it travels, and a space cannot.

    line = next(sigv4.canonical_targets(target, rules))
    payload_hash = hashlib.sha256(body).hexdigest().encode()
    canonical = sigv4.canonical_request(
        method, line, fields_of(headers), claimed.signed_headers, payload_hash
    )
    assert canonical == (case / "header-canonical-request.txt").read_bytes()

    text = sigv4.string_to_sign(dict(headers)[b"X-Amz-Date"], claimed.scope, canonical)
    assert text == (case / "header-string-to-sign.txt").read_bytes()

    signature = sigv4.Signer(context["credentials"]["secret_access_key"].encode()).sign(claimed.scope, text)
    assert signature == (case / "header-signature.txt").read_bytes()
    assert bytes(claimed) == header


@pytest.mark.parametrize("form", ["header", "query"])
def test_awss_own_sigv4a_signatures_verify_under_the_derived_key(v4a_case, form):
    key = json.loads((v4a_case / "context.json").read_text())["credentials"]
    signer = sigv4.Signer(key["secret_access_key"].encode(), key["access_key_id"].encode())
    scope = sigv4.Scope(b"20150830", None, b"service")
    canonical = (v4a_case / f"{form}-canonical-request.txt").read_bytes()
    text = sigv4.string_to_sign(b"20150830T123600Z", scope, canonical)
    assert text == (v4a_case / f"{form}-string-to-sign.txt").read_bytes()
    theirs = (v4a_case / f"{form}-signature.txt").read_bytes().strip()
    assert signer.verify(scope, text, theirs)
    assert signer.verify(scope, text, signer.sign(scope, text))
    assert not signer.verify(scope, text + b"0", theirs)


odd_text = st.text(" +%2F/.=&?#~*:;@,'é日😀aZ-_", max_size=6)
segments = st.lists(st.sampled_from(["", ".", ".."]) | odd_text, max_size=5)
queries = st.lists(st.tuples(odd_text.filter(bool), st.none() | odd_text), max_size=4)
services = st.sampled_from(["s3", "bedrock"])


def assert_agrees_with_botocore(service, target, note, spellings):
    request = AWSRequest("PUT", f"https://example.invalid{target}", {"X-Note": note}, b"")
    botocore_signer = S3SigV4Auth if service == "s3" else SigV4Auth
    botocore_signer(Credentials("id", "secret"), service, "eu-west-1").add_auth(request)
    fields = {name.encode(): value.encode() for name, value in request.headers.items()}
    claimed = sigv4.parse_authorization(fields[b"Authorization"])
    headers = fields_of([(b"Host", b"example.invalid"), *fields.items()])

    def sign(line):
        canonical = sigv4.canonical_request(b"PUT", line, headers, claimed.signed_headers, sigv4.EMPTY_HASH)
        text = sigv4.string_to_sign(fields[b"X-Amz-Date"], claimed.scope, canonical)
        return sigv4.Signer(b"secret").sign(claimed.scope, text)

    lines = list(sigv4.canonical_targets(target.encode(), service.encode()))
    assert claimed.signature in map(sign, lines[:spellings])


@given(services, segments, queries, st.text("a \t,", max_size=8))
@example("s3", ["a b+c%2F", "", "..", "é=~*.txt"], [("acl", None)], "")
@example("bedrock", ["a", "..", "..", "b", "."], [("a", "2"), ("a", "1"), ("a-", "")], " a  b ")
def test_the_first_spelling_is_botocores_for_targets_as_it_encodes_them(service, segments, query, note):
    path = "/" + "/".join(quote(segment, safe="") for segment in segments)
    pairs = ("=".join(quote(part, safe="") for part in pair if part is not None) for pair in query)
    assert_agrees_with_botocore(service, f"{path}?{'&'.join(pairs)}".removesuffix("?"), note, spellings=1)


@given(services, st.text("a/.%2f+=@:*", max_size=10), st.lists(st.text("a=+%2f/:*", min_size=1), max_size=3))
def test_some_spelling_is_botocores_for_targets_written_by_hand(service, path, pairs):
    assert_agrees_with_botocore(service, f"/{path}?{'&'.join(pairs)}", "", spellings=None)


CREDENTIAL = b"AWS4-HMAC-SHA256 Credential=id/20150830/us-east-1/s3/aws4_request"
SIGNATURE = b"Signature=" + b"0" * 64


def test_commas_need_no_space():
    parsed = sigv4.parse_authorization(CREDENTIAL + b",SignedHeaders=host;range," + SIGNATURE)
    assert parsed.signed_headers == (b"host", b"range")


def test_a_signed_name_is_only_text_and_counts_once():
    parsed = sigv4.parse_authorization(CREDENTIAL + b",SignedHeaders=%b;a;a," + SIGNATURE)
    canonical = sigv4.canonical_request(b"GET", b"/%b\n", {b"a": b"%b"}, parsed.signed_headers, b"hash")
    assert canonical == b"GET\n/%b\n\n%b:\na:%b\n\n%b;a\nhash"


@pytest.mark.parametrize(
    "header",
    [
        b"",
        b"AWS id:c2lnbmF0dXJl",
        CREDENTIAL + b", " + SIGNATURE,
        CREDENTIAL + b", SignedHeaders=host, " + SIGNATURE[:-1],
        CREDENTIAL + b", SignedHeaders=host, " + SIGNATURE + b", " + SIGNATURE,
    ],
)
def test_other_headers_do_not_parse(header):
    assert sigv4.parse_authorization(header) is None
