import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from broker.binding import state_document
from tests.support.fb import MARKER, eventually
from tests.support.minting import GitHub, OAuthServer
from tests.support.programs import need
from tests.support.servers import Server, response
from vault import key_file
from vault.documents import Documents
from vault.store import Vault

FIRST = "first-refresh-token"
BOTH = json.dumps({"client_secret": MARKER, "refresh_token": FIRST})


@pytest.fixture
def oauth(fb, server):
    server.handler = provider = OAuthServer(MARKER, FIRST)
    yield provider
    fb.api("/secrets/remove", {"name": "API"})
    assert not stored_state(fb)


def lend(fb, server, value=BOTH, **more):
    settings = {"hosts": [server.host], "token_url": f"{server.url}/token", "client_id": "my client"}
    fb.set_secret("API", value, "oauth", **settings | more)
    return fb.lease("API")


def call(lease, server, path="/me", variable="API", **options):
    with lease.http() as client:
        return client.get(
            server.url + path, headers={"Authorization": f"Bearer {lease[variable]}"}, **options
        )


def stored_state(fb):
    vault = Vault.open(fb.home / "vault.db")
    vault.unlock(key_file.read(fb.key_file))
    return json.loads(Documents(vault).read(state_document("API"), b"") or "{}")


def test_client_credentials_are_minted_once_for_every_lease_and_never_come_back(fb, server, oauth):
    options = ["--host", server.host, "--token-url", f"{server.url}/token", "--client-id", "my client"]
    options += ["--scope", "read", "--scope", "write", "--token-param", "audience=a=b"]
    fb.admin("secret", "set", "API", "--kind", "oauth", *options, stdin=MARKER + "\n")
    leases, oauth.delay = [fb.lease("API"), fb.lease("API")], 0.3
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda lease: call(lease, server).json(), leases * 3))
    assert oauth.asked == [{"grant_type": "client_credentials", "scope": "read write", "audience": "a=b"}]
    assert all(one["echo"].startswith(lease["API"]) for one, lease in zip(answers, leases * 3, strict=True))
    with leases[0].http() as client:  # also from a request that carried none
        assert oauth.tokens[0] not in client.get(f"{server.url}/everything").text
    events = [record["event"] for record in fb.audit(8)]
    assert events.index("mint") < events.index("request")


def test_a_token_is_renewed_ahead_and_each_refresh_token_is_stored_before_use(fb, server, oauth):
    lease, oauth.seconds, stored_by_then = lend(fb, server, client_auth="body"), 4, []

    def handle(seen):
        if seen.target == "/me" and not stored_by_then:
            stored_by_then.append(stored_state(fb)["refresh_token"] == oauth.refresh_token != FIRST)
        return oauth(seen)

    server.handler = handle
    assert call(lease, server).json()["number"] == 0
    assert stored_by_then == [True]
    time.sleep(max(0, stored_state(fb)["renew_at"] - time.time()))
    oauth.seconds = 3600
    assert call(lease, server).json()["number"] == 0  # Nobody waits for it.
    eventually(lambda: call(lease, server).json()["number"] == 1)
    fb.stop()
    fb.run("broker", "start")
    assert call(lease, server).json()["number"] == 1
    assert "new refresh token" in fb.admin("secret", "rotate", "API").stdout
    fb.api("/secrets/bind", {"name": "API", "binding": {"scopes": ["less"]}})
    assert call(lease, server).json()["number"] == 3
    assert "client_secret" in oauth.asked[0]
    assert not any(token in call(lease, server, "/everything").text for token in oauth.tokens[1:])


def test_a_rotated_refresh_token_survives_a_client_that_leaves_and_a_useless_answer(fb, server, oauth):
    lease, oauth.delay, oauth.spoil = lend(fb, server), 0.5, {"access_token": "two\r\nlines"}
    with pytest.raises(httpx.ReadTimeout):
        call(lease, server, timeout=httpx.Timeout(10, read=0.3))
    assert "no token that a header could carry" in call(lease, server).text
    assert stored_state(fb)["refresh_token"] == oauth.refresh_token != FIRST


def test_a_refusal_names_its_cause_unquoted_and_a_new_version_mends_it(fb, server, oauth):
    lease, oauth.refresh_token = lend(fb, server), "another-refresh-token"
    answers = [call(lease, server).text for _ in range(3)]
    assert all("invalid_grant" in answer and FIRST not in answer for answer in answers)
    assert len(oauth.asked) == 1
    fb.set_secret("API", BOTH.replace(FIRST, oauth.refresh_token))
    assert call(lease, server).json()["number"] == 0


def test_the_token_endpoint_is_verified_and_cannot_redirect(fb, server, oauth):
    with Server(names=("other.test",)) as misnamed:
        assert "not trusted" in call(lend(fb, server, token_url=f"{misnamed.url}/token"), server).text
    server.answer(response(b"", f"Location: {server.url}/elsewhere", status="307 Temporary Redirect"))
    assert "HTTP 307" in call(lend(fb, server), server).text
    assert [seen.target for seen in server.seen] == ["/token"]


@pytest.mark.parametrize(
    ("value", "binding", "cause"),
    [
        (MARKER, {"token_url": "http://a.test/token"}, "unencrypted"),
        (MARKER, {"token_url": None}, "needs --token-url"),
        (MARKER, {"hosts": []}, "--host HOST"),
        (MARKER, {"token_params": ["refresh_token=x"]}, "--token-param is"),
        ('{"refresh_token": "' + MARKER, {}, "the value is JSON"),
        ('{"refresh_token": 7}', {}, "the value is JSON"),
    ],
)
def test_bad_input_names_its_cause(fb, value, binding, cause):
    good = {"hosts": ["a.test"], "token_url": "https://a.test/token", "client_id": "x"}
    with pytest.raises(AssertionError, match=cause):
        fb.set_secret("BAD", value, "oauth", **good | binding)


@pytest.fixture(scope="module")
def app_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.PrivateFormat.TraditionalOpenSSL  # as GitHub hands it out
    return key.public_key(), key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def test_gh_gets_a_narrowed_installation_token(own_fb, app_key):
    with Server(names=("api.github.com",)) as server:
        server.handler = github = GitHub(app_key[0])
        own_fb.configure("connect-to", f"::127.0.0.1:{server.port}")
        options = ["--app-id", "1234", "--repository", "acme/shop", "--permission", "contents=read"]
        own_fb.admin("secret", "set", "BOT", "--kind", "github-app", *options, stdin=app_key[1])
        quiet = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}
        for _ in range(2):
            answer = json.loads(own_fb.run("secret", "run", need("gh"), "api", "me", env=quiet).stdout)
            assert answer["number"] == 0
            assert answer["echo"] not in github.tokens
    assert github.asked == [{"repositories": ["shop"], "permissions": {"contents": "read"}}]


def test_a_companys_own_github_and_a_binding_that_narrows_a_running_lease(fb, server, app_key):
    server.handler = github = GitHub(app_key[0])
    wide = {"app_id": "1234", "repositories": ["acme/shop", "acme/docs"], "permissions": ["issues=write"]}
    fb.set_secret("APP", app_key[1], "github-app", hosts=[server.host], **wide)
    lease = fb.lease("APP")
    assert call(lease, server, variable="GH_ENTERPRISE_TOKEN").json()["number"] == 0
    assert server.seen[0].target == "/api/v3/repos/acme/shop/installation"
    with lease.http() as client:
        minting = client.post(f"{server.url}/api/v3/repos/a/b/keys", headers={"Authorization": lease["APP"]})
    assert minting.status_code == 403
    fb.admin("secret", "bind", "APP", "--repository", "acme/shop", "--permission", "issues=read")
    assert call(lease, server, variable="APP").json()["number"] == 1
    assert github.asked[1] == {"repositories": ["shop"], "permissions": {"issues": "read"}}
    fb.api("/secrets/bind", {"name": "APP", "binding": {"repositories": ["acme/absent"]}})
    assert "not installed for that repository" in call(lease, server, variable="APP").text
    with pytest.raises(AssertionError, match="--permission NAME=LEVEL"):
        fb.api("/secrets/bind", {"name": "APP", "binding": {"permissions": []}})
