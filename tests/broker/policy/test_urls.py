import pytest

from broker.policy.actions import Action


def get(path):
    return Action.http("GET", "api.example", 443, path, default="ask")


@pytest.mark.parametrize(
    "path",
    [
        *["/admin", "/admin/", "/admin?x", "/admin#x", "/ADMIN", "//admin", "/./admin", "/a/../admin"],
        *["/%61dmin", "/%2561dmin", "/a/%2e%2e/admin", "/a%2F..%2Fadmin", "/a\\..\\admin", "/admin;x=1"],
        *["/a/..;/admin", "/admin/../public", "/admin%00.png", "/a//../admin", "/admin%3Fx", "/../admin"],
    ],
)
def test_no_spelling_slips_past_a_deny(machine, path):
    machine.use_rules("deny: http, match: api.example/admin", "allow: http, match: api.example")
    assert machine.effect(get(path)) == "deny"
    assert machine.effect(get("/administrator")) == "allow"


@pytest.mark.parametrize(
    "path",
    ["/pub/../x", "/pub/%2e%2e/x", "/pub/..%2Fx", "/pub/..;/x", "/pub/..\\x", "/x/../pub", "/PUB", "/pubs"],
)
def test_no_spelling_fools_an_allow_or_an_exclusion(machine, path):
    machine.use_rules("allow: http, match: GET api.example/pub/*")
    assert (machine.effect(get(path)), machine.effect(get("/pub/a%20b/c%2Fd"))) == ("ask", "allow")
    machine.use_rules("deny: http, match: api.example, exclude: api.example/pub")
    assert (machine.effect(get(path)), machine.effect(get("/pub/a"))) == ("deny", "ask")


def test_a_path_with_endless_readings_is_denied(machine):
    machine.use_rules("allow: http, match: api.example")
    assert machine.decide(get("/%" + "25" * 500)).effect == "deny"


@pytest.mark.parametrize(
    "url",
    ["https://bad.example\\@ok.example/", "HTTPS://ok@BAD.example./", "bad.example", "https:bad.example"],
)
def test_a_browser_url_is_read_as_a_browser_reads_it(machine, url):
    machine.use_rules("deny: browser, match: bad.example")
    assert machine.effect(Action.browser(url)) == "deny"
    assert machine.effect(Action.browser("https://ok.example/bad.example")) == "allow"
