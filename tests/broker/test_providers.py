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
        ("POST gitlab.com/api/v4/projects/1/cluster_agents/2/tokens", "deny"),
        ("POST gitlab.com/api/v4/applications/1/renew-secret", "deny"),
        ("POST api.anthropic.com/v1/tunnels/t/rotate_token?beta=true", "deny"),
        ("POST api.openai.com/v1/realtime/client_secrets", "deny"),
        ("POST api.openai.com/v1/realtime/translations/client_secrets", "deny"),
        ("POST api.openai.com/v1/chatkit/sessions", "deny"),
        ("POST api.eu.mistral.ai/v1/client/sessions", "deny"),
        ("GET api.elevenlabs.io/v1/convai/conversation/get-signed-url?agent_id=a", "deny"),
        ("GET api.us.elevenlabs.io/v1/convai/conversation/token", "deny"),
        ("POST api.cloudflare.com/client/v4/accounts/a/cfd_tunnel/t/management", "deny"),
        ("POST api.vercel.com/v1/global-config/c/token", "deny"),
        ("POST api.vercel.com/v1/projects/p/token", "deny"),
        ("PATCH api.vercel.com/v1/projects/p/protection-bypass", "deny"),
        ("POST api.digitalocean.com/v2/account/keys", "deny"),
        ("POST api.digitalocean.com/v2/functions/namespaces/n/keys", "deny"),
        ("POST api.digitalocean.com/v2/gen-ai/models/api_keys", "deny"),
        ("PUT api.digitalocean.com/v2/gen-ai/agents/a/api_keys/k/regenerate", "deny"),
        ("POST api.supabase.com/v1/projects/p/cli/login-role", "deny"),
        ("POST api.supabase.com/v1/projects/p/claim-token", "deny"),
        ("PATCH api.supabase.com/v1/projects/p/database/password", "deny"),
        ("POST sentry.io/api/0/sentry-app-installations/i/authorizations/", "deny"),
        ("POST api.datadoghq.com/api/v2/personal_access_tokens", "deny"),
        ("POST api.datadoghq.eu/api/v2/service_accounts/s/access_tokens", "deny"),
        ("POST api.stripe.com/v1/terminal/connection_tokens", "deny"),
        ("POST slack.com/api/openid.connect.token", "deny"),
        ("GET api.heroku.com/apps/a/config-vars", "ask"),
        ("GET api.github.com/repos/o/r/secret-scanning/alerts/1", "ask"),
        ("GET gitlab.com/api/v4/projects/1/secure_files/2/download", "ask"),
        ("POST api.anthropic.com/v1/tunnels/t/reveal_token?beta=true", "ask"),
        ("GET api.cloudflare.com/client/v4/accounts/a/warp_connector/t/token", "ask"),
        ("GET api.vercel.com/v1/edge-config/c/tokens", "ask"),
        ("GET api.vercel.com/v1/global-config/c/token/t", "ask"),
        ("GET api.digitalocean.com/v2/functions/namespaces/n", "ask"),
        ("GET api.supabase.com/v1/projects/p/pgsodium", "ask"),
        ("GET api.supabase.com/v1/branches/b", "ask"),
        ("GET api.resend.com/webhooks/w", "ask"),
        ("GET api.github.com/user/keys", None),
        ("POST api.github.com/repos/o/keys/issues", None),
        ("POST github.com/o/r.git/git-receive-pack", None),
        ("GET api.cloudflare.com/client/v4/user/tokens/verify", None),
        ("POST api.openai.com/v1/responses", None),
        ("GET api.github.com/repos/o/r/code-scanning/alerts", None),
        ("GET gitlab.com/api/v4/projects/1/secure_files", None),
        ("POST api.anthropic.com/v1/messages/count_tokens", None),
        ("POST api.mistral.ai/v1/chat/completions", None),
        ("GET api.elevenlabs.io/v1/convai/conversations", None),
        ("GET api.vercel.com/v1/global-config/c/items", None),
        ("GET api.digitalocean.com/v2/account/keys", None),
        ("GET api.supabase.com/v1/projects/p/branches", None),
        ("POST api.stripe.com/v1/tokens", None),
        ("POST api.resend.com/emails", None),
        ("POST api.twilio.com/2010-04-01/Accounts", "deny"),
        ("POST api.twilio.com/2010-04-01/Accounts.json", "deny"),
        ("POST api.twilio.com/2010-04-01/Accounts/.json", "deny"),
        ("GET api.twilio.com/2010-04-01/Accounts.json/x", "ask"),
        ("GET api.twilio.com/2010-04-01/Accounts", "ask"),
        ("GET api.twilio.com/2010-04-01/Accounts.json?Status=active", "ask"),
        ("GET api.twilio.com/2010-04-01/Accounts/AC1.json", "ask"),
        ("POST api.twilio.com/2010-04-01/accounts/AC1/", "ask"),
        ("GET api.twilio.com/2010-04-01/Accounts/AC1/.json", "ask"),
        ("GET api.twilio.com/2010-04-01/Accounts/AC1/Calls/..%2F..%2FAC2", "ask"),
        ("POST api.twilio.com/2010-04-01/Accounts/AC1/Messages.json", None),
        ("GET api.twilio.com/2010-04-01/Accounts/AC1/Calls/CA1", None),
    ],
)
def test_shipped_routes_hold_for_a_token_of_any_name(request_, effect):
    method, url = request_.split()
    host, _, path = url.partition("/")
    routes = Providers().guarded_routes("ANY", Origin("https", host, 443))
    found = apply_rules(plain_target(Action.http(method, host, 443, f"/{path}")), routes)
    assert (found and found.effect) == effect


@pytest.mark.parametrize(
    ("prefix", "variable"),
    [("CCIPAT_", "CIRCLE_TOKEN"), ("cfat_", "CLOUDFLARE_API_TOKEN"), ("vcp_", "VERCEL_TOKEN"),
     ("doo_v1_", "DIGITALOCEAN_TOKEN"), ("sbp_oauth_", "SUPABASE_ACCESS_TOKEN"), ("napi_", "NEON_API_KEY"),
     ("sntryi_", "SENTRY_AUTH_TOKEN")],
)  # fmt: skip
def test_a_shipped_prefix_tells_its_provider(prefix, variable):
    providers, value = Providers(), prefix + MARKER
    assert variable in providers.recognising(value).names
    assert providers.public_prefix(value.encode()) == prefix


@pytest.mark.parametrize(
    "text",
    ["[a", "a = 1", "[a]", '[a]\nnames = "A"', '[a]\nnames = ["A"]\npins = ["sh *"]',
     '[a]\nnames = ["A"]\nhosts = ["http://a.test"]', '[a]\nnames = ["A"]\nmints = ["keys"]',
     '[a]\nnames = ["A"]\nreveals = ["/a?b"]',
     '[a]\nnames = ["A"]\nheader = "Host"', f'[a]\nnames = ["A"]\nprefixes = ["{"x" * 30}"]'],
)  # fmt: skip
def test_a_faulty_provider_is_refused(text):
    with pytest.raises(BrokerError, match="provider"):
        Providers(text)


@pytest.mark.parametrize(
    ("method", "path", "is_guarded"),
    [
        ("PUT", "/apps/1", True),
        ("GET", "/apps/1/", True),
        ("GET", "/apps/1/logs", False),
        ("POST", "/apps/1", False),
    ],
)
def test_a_route_that_ends_in_a_question_mark_covers_nothing_below(method, path, is_guarded):
    provider = Providers('[a]\nnames = ["A"]\nreveals = ["GET,PUT /apps/*?"]').named("A")
    target = plain_target(Action.http(method, "a.test", 443, path))
    assert bool(apply_rules(target, [provider.guarded_routes])) == is_guarded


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

        add_rule(fb, "ask", "http", f"GET {server.host}/settings")
        assert client.get(f"{server.url}/settings").status_code == 403
        [question] = pending(fb)
        answer(fb, question)
        assert client.get(f"{server.url}/settings").is_success

        fb.api(
            "/policy/remove",
            {"effect": "ask", "capability": "http", "pattern": f"GET {server.host}/settings"},
        )
        add_rule(fb, "allow", "http", server.host)
        assert "may hold a stored secret" in client.get(f"{server.url}/settings").text
        assert [tier["label"] for tier in pending(fb)[0]["tiers"]] == ["this path"]
        checked = fb.run("policy", "check", "--as", "http", "--", f"POST {server.url}/keys")
        assert checked.stdout.startswith("deny: it hands out a credential")
        refused = client.post(f"{server.url}/keys")
        assert refused.status_code == 403
        assert f"fb policy allow http 'POST {server.host}/keys'" in refused.text
        assert [seen.method for seen in server.seen] == ["GET", "GET"]
        add_rule(fb, "allow", "http", f"POST {server.host}/keys")
        assert client.post(f"{server.url}/keys").is_success


def test_a_registrys_token_takes_its_host_from_the_user(fb):
    assert "--host" in fb.admin("secret", "set", "NPM_TOKEN", stdin=MARKER, status=125).stderr
    assert "npm" in fb.set_secret("NPM_TOKEN", hosts=["packages.test"])["used_by"]
