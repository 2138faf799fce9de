import json

import pytest


def effect(fb, capability, text):
    return json.loads(fb.door("check", capability.encode(), bytes(fb.work), text.encode())[0])["decision"]


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("s3:GetObject eu-west-1 s3://bucket/key", "allow"),
        ("cloudwatch:PutMetricData", "allow"),
        ("secretsmanager:GetSecretValue", "ask"),
        ("iam:CreateAccessKey", "deny"),
        ("minio:Admin", "deny"),
        ("iam:NoSuchThing", "ask"),
        ("../nothing", "ask"),
    ],
)
def test_an_aws_operation_has_the_default_that_the_proxy_gives_it(fb, operation, expected):
    assert effect(fb, "aws", operation) == expected


def test_a_route_is_guarded_on_the_hosts_that_its_token_is_bound_to(fb):
    request = "POST npm.corp.test/-/npm/v1/tokens"
    assert effect(fb, "http", request) == "allow"
    fb.set_secret("NPM_TOKEN", hosts=["npm.corp.test"])
    assert effect(fb, "http", request) == "deny"
    assert effect(fb, "http", "GET npm.corp.test/left-pad") == "allow"
