from dataclasses import asdict

import pytest

from broker.errors import BrokerError
from broker.hosts import Origin
from broker.policy.actions import Action
from broker.policy.targets import apply_rules, plain_target
from broker.providers import Providers, _checked
from tests.support.fb import MARKER
from tests.support.permissions import add_rule, answer, pending


def test_the_shipped_table_passes_the_checks_of_a_users_own():
    shipped = Providers().all
    for provider in shipped:
        _checked({key: item for key, item in asdict(provider).items() if item})
    names = [name for provider in shipped for name in provider.names]
    assert len(names) == len(set(names))
    assert len({provider.hosts[0] for provider in shipped if provider.hosts}) >= 25


@pytest.mark.parametrize(
    ("request_", "effect"),
    [
        ("POST api.github.com/user/keys", "deny"),
        ("POST api.github.com//USER/./%6Beys/?a=b", "deny"),
        ("POST api.github.com/orgs/o/actions/runners/registration-token", "deny"),
        ("POST gitlab.com/api/v4/projects/a%2Fb/access_tokens.json", "deny"),
        ("POST gitlab.com/api/v4/personal_access_tokens/self/rotate", "deny"),
        ("PUT api.cloudflare.com/client/v4/user/tokens/1/value", "deny"),
        ("POST api.vercel.com/v3/user/tokens", "deny"),
        ("GET api.heroku.com/apps/a/config-vars", "ask"),
        ("GET api.github.com/user/keys", None),
        ("POST api.github.com/repos/o/keys/issues", None),
        ("POST github.com/o/r.git/git-receive-pack", None),
        ("GET api.cloudflare.com/client/v4/user/tokens/verify", None),
        ("POST api.openai.com/v1/responses", None),
    ],
)
def test_shipped_routes_hold_for_a_token_of_any_name(request_, effect):
    method, url = request_.split()
    host, _, path = url.partition("/")
    routes = Providers().guarded_routes("ANY", Origin("https", host, 443))
    found = apply_rules(plain_target(Action.http(method, host, 443, f"/{path}")), routes)
    assert (found and found.effect) == effect


@pytest.mark.parametrize(
    "text",
    ["[a", "a = 1", "[a]", '[a]\nnames = "A"', '[a]\nnames = ["A"]\npins = ["sh *"]',
     '[a]\nnames = ["A"]\nhosts = ["http://a.test"]', '[a]\nnames = ["A"]\nmints = ["keys"]',
     '[a]\nnames = ["A"]\nheader = "Host"', f'[a]\nnames = ["A"]\nprefixes = ["{"x" * 30}"]'],
)  # fmt: skip
def test_a_faulty_provider_is_refused(text):
    with pytest.raises(BrokerError, match="provider"):
        Providers(text)


def test_a_users_provider_is_kept_in_the_vault_and_guards_its_routes(fb, server, tmp_path):
    file = tmp_path / "providers.toml"
    file.write_text(
        f'[acme]\nnames = ["ACME_KEY"]\nhosts = ["{server.host}"]\nheader = "x-key"\nalso_in = ["x-other"]\n'
        'prefixes = ["acme_"]\nmints = ["POST /keys"]\nreveals = ["GET /settings"]\n'
    )
    fb.run("config", "set", "providers", file, status=126)
    fb.admin("config", "set", "providers", file)
    file.unlink()
    fb.configure("approval-wait", "0")
    fb.set_secret("ACME_KEY", f"acme_{MARKER}")
    lease = fb.lease("ACME_KEY")
    assert lease["ACME_KEY"].startswith("acme_")
    with lease.http() as client:
        client.headers["x-other"] = lease["ACME_KEY"]
        assert client.get(f"{server.url}/keys").is_success
        assert server.seen.pop().headers["x-other"] == f"acme_{MARKER}"

        assert client.get(f"{server.url}/settings").status_code == 403
        answer(fb, pending(fb)[0])
        assert client.get(f"{server.url}/settings").is_success

        add_rule(fb, "allow", "http", server.host)
        refused = client.post(f"{server.url}/keys")
        assert refused.status_code == 403
        assert f"fb policy allow http 'POST {server.host}/keys'" in refused.text
        assert [seen.method for seen in server.seen] == ["GET"]
        add_rule(fb, "allow", "http", f"POST {server.host}/keys")
        assert client.post(f"{server.url}/keys").is_success


def test_a_registrys_token_takes_its_host_from_the_user(fb):
    assert "--host" in fb.admin("secret", "set", "NPM_TOKEN", stdin=MARKER, status=125).stderr
    assert "npm" in fb.set_secret("NPM_TOKEN", hosts=["packages.test"])["used_by"]
