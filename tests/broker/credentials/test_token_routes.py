import orjson
import pytest

from broker.credentials.token_routes import guard
from broker.hosts import Origin
from broker.policy.actions import Action
from broker.policy.rules import Rule, RuleSet
from broker.policy.targets import apply_rules, plain_target
from broker.providers import Providers

KEYS = "POST api.github.com/repos/o/r/keys"
VARIABLES = "GET gitlab.com/api/v4/projects/o%2Fr/variables"
ACCOUNTS = "api.twilio.com/2010-04-01/Accounts"


def guards_of(text):
    request = Action.from_text("http", text)
    return guard(request, Providers().guarded_routes("ANY", Origin("https", request.subject, 443)))


def effect(text, *rules):
    [action] = guards_of(text)
    decision = apply_rules(plain_target(action), [RuleSet(rules)])
    return decision.effect if decision else action.default


def allow(*patterns):
    return Rule("allow", "http", patterns)


@pytest.mark.parametrize(
    ("text", "rule", "expected"),
    [
        (KEYS, allow("api.github.com"), "deny"),
        (KEYS, allow("api.github.com/repos/o"), "deny"),
        (KEYS, allow("POST api.github.com/repos/*/*"), "deny"),
        (KEYS, allow("api.github.com/repos/o/*s"), "deny"),
        (KEYS, Rule("allow", "http", regex=("POST api.github.com:443/repos/o/r/.*",)), "deny"),
        (KEYS, Rule("allow", "http", regex=("POST api.github.com:443/[a-z/]+",)), "deny"),
        (KEYS, Rule("ask", "http", ("api.github.com/repos",)), "deny"),
        (KEYS + "/x" * 100, allow("api.github.com/repos/o"), "deny"),
        (KEYS.replace("keys", "issues/../keys"), allow("api.github.com", "*/repos/o/r/issues"), "deny"),
        (KEYS, allow(KEYS), "allow"),
        (VARIABLES, allow("gitlab.com/api/v4/projects"), "ask"),
        (VARIABLES, allow("gitlab.com/api/v4/projects/*/variables"), "allow"),
        (KEYS, allow("api.github.com", "POST api.github.com/repos/*/keys"), "allow"),
        (KEYS, Rule("ask", "http", (KEYS,)), "ask"),
        (f"POST {ACCOUNTS}", allow(f"POST {ACCOUNTS}"), "allow"),
        (f"POST {ACCOUNTS}/AC1/Keys.json", allow(f"POST {ACCOUNTS}"), "deny"),
        (f"POST {ACCOUNTS}/AC1.json", allow(f"POST {ACCOUNTS}"), "ask"),
        (f"GET {ACCOUNTS}/AC1.json", allow("api.twilio.com"), "ask"),
        (f"GET {ACCOUNTS}/AC1.json", allow(ACCOUNTS), "ask"),
        (f"POST {ACCOUNTS}", allow(f"{ACCOUNTS}/*"), "deny"),
        (f"{KEYS}/1", allow(f"{KEYS}/*"), "allow"),
        (f"GET {ACCOUNTS}/AC1.json", allow(f"GET {ACCOUNTS}/AC1.json"), "allow"),
        (f"GET {ACCOUNTS}/AC1.json", Rule("deny", "http", ("api.twilio.com",)), "deny"),
    ],
)
def test_only_a_rule_that_names_the_route_opens_it(text, rule, expected):
    assert effect(text, rule) == expected


def test_other_requests_need_no_second_decision():
    assert guards_of("POST api.github.com/repos/o/r/issues") == []


def test_a_recorded_action_is_read_back_whole():
    [action] = guards_of(KEYS)
    assert Action.from_json(orjson.loads(orjson.dumps(action.to_json()))) == action
