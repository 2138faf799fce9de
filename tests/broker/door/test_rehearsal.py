import json

import pytest

from tests.support.permissions import add_rule
from tests.support.threads import inside


def effect(fb, capability, text, cwd=None):
    return json.loads(fb.door("check", capability.encode(), bytes(cwd or fb.work), text.encode())[0])[
        "decision"
    ]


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


def test_a_strict_thread_is_told_what_it_cannot_reach(fb):
    fb.set_secret("LENT", hosts=["bound.test"])
    script = "for host in bound.test other.test; do fb policy check --json --as http $host/; done"
    printed = inside(fb, script, "--net", "strict", "-s", "LENT").stdout
    assert printed.index('"allow"') < printed.index('"deny"')


def test_only_the_admins_ask_makes_a_default_deny_approvable(fb):
    project, operation = fb.user_home / "asking", "iam:CreateServiceSpecificCredential"
    (project / ".fb").mkdir(parents=True)
    (project / ".fb/policy.yaml").write_text(f"rules: [{{ask: aws, match: '{operation}'}}]")
    assert effect(fb, "aws", operation, project) == "deny"
    add_rule(fb, "ask", "aws", operation)
    assert effect(fb, "aws", operation, project) == "ask"
