import pytest

from tests.support.permissions import add_rule, decision
from tests.support.threads import inside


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
    assert decision(fb, operation, capability="aws") == expected


def test_a_route_is_guarded_on_the_hosts_that_its_token_is_bound_to(fb):
    request = "POST npm.corp.test/-/npm/v1/tokens"
    assert decision(fb, request, capability="http") == "allow"
    fb.set_secret("NPM_TOKEN", hosts=["npm.corp.test"])
    assert decision(fb, request, capability="http") == "deny"
    assert decision(fb, "GET npm.corp.test/left-pad", capability="http") == "allow"


def test_a_strict_thread_is_told_what_it_cannot_reach(fb):
    fb.set_secret("LENT", hosts=["bound.test"])
    script = "for host in bound.test other.test; do fb policy check --json --as http $host/; done"
    printed = inside(fb, script, "--net", "strict", "-s", "LENT").stdout
    assert printed.index('"allow"') < printed.index('"deny"')


def test_only_the_admins_ask_makes_a_default_deny_approvable(fb):
    project, operation = fb.user_home / "asking", "iam:CreateServiceSpecificCredential"
    (project / ".fb").mkdir(parents=True)
    (project / ".fb/policy.yaml").write_text(f"rules: [{{ask: aws, match: '{operation}'}}]")
    assert decision(fb, operation, project, capability="aws") == "deny"
    add_rule(fb, "ask", "aws", operation)
    assert decision(fb, operation, project, capability="aws") == "ask"
