import pytest

from broker.importing import documents
from broker.importing.classifying import candidates_in
from broker.providers import Providers

TAIL = "a1B2c3D4e5F6g7H8i9J0"


def found(text, **hosts):
    candidates = candidates_in(documents.parse(text.encode(), ".env"), Providers(), hosts)
    return {one.variable: one for one in candidates}


@pytest.mark.parametrize(
    "line",
    [
        "PORT=3000", "MAX_TOKENS=4096", "TOKEN_TTL=3600", "JWT_SECRET_FILE=/run/jwt", "USE_AUTH=true",
        "API_KEY=", "AUTH_URL=https://example.com/login", "DATABASE_URL=postgres://localhost:5432/dev",
        "NEXT_PUBLIC_MAPS_KEY=abcdef123456", "STRIPE_PUBLISHABLE_KEY=pk_test_" + TAIL, "KEYBOARD=us",
        "GOOGLE_APPLICATION_CREDENTIALS=./key.json", "ACCOUNT_ID=" + "0a" * 16, "TOKEN=fb://TOKEN",
        "CACHE_KEY=v2 # fb: setting", "BYPASS=always", "AUTH_PROVIDER=github",
    ],
)  # fmt: skip
def test_settings(line):
    assert found(line) == {}


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD=1234", "PGPASSWORD=x1", "sessionSecret=abc", "SECRET_KEY_BASE=abc", "SMTP_PASS=abc",
        "REDIS_URL=redis://:pw@localhost", "MONGO=mongodb+srv://u:$pw@db.test/x", "HMAC=" + "0a" * 16,
        "CONNECTION=Server=db;User=me;Password=abc123", "PEM='-----BEGIN PRIVATE KEY-----\nabc\n-----END '",
        "HOOK_URL=https://hooks.slack.com/services/T0/B0/" + TAIL, "ODD=plain # fb: secret",
        "NEXT_PUBLIC_SECRET=abc", "OPENAI_API_KEY=x", "CLERK_SECRET_KEY=sk_test_" + TAIL,
        "NPM_TOKEN=npm_" + TAIL, "JWT_SECRET=/aB3x9/Qz.k2",
    ],
)  # fmt: skip
def test_secrets_with_no_host(line):
    [candidate] = found(line).values()
    assert not candidate.is_brokered


def test_a_provider_is_known_by_name_or_by_a_prefix_of_its_own():
    secrets = found(f"ANTHROPIC_API_KEY={TAIL}\nBOT=ghp_{TAIL}")
    assert secrets["ANTHROPIC_API_KEY"].binding.header == "x-api-key"
    assert ("api.github.com" in secrets["BOT"].binding.hosts, secrets["BOT"].binding.used_by) == (True, ())


def test_a_file_never_chooses_the_host():
    text = f"OPENAI_API_KEY={TAIL}\nOPENAI_BASE_URL=https://"
    assert found(text + "api.openai.com/v1")["OPENAI_API_KEY"].is_brokered
    assert not found(text + "other.test/v1")["OPENAI_API_KEY"].is_brokered
    chosen = found(text + "other.test/v1", OPENAI_API_KEY=["other.test"])["OPENAI_API_KEY"]
    assert chosen.wanted_binding.hosts == ("other.test",)


@pytest.mark.parametrize(
    ("site", "note"),
    [
        *((site, "") for site in ("datadoghq.eu", "us3.datadoghq.com", "https://api.us5.datadoghq.com/")),
        *(
            (site, "DD_SITE names another server")
            for site in ("notdatadoghq.com", "datadoghq.com.other.test", "com", "us3.datadoghq.com:8443")
        ),
    ],
)
def test_a_site_within_a_providers_wildcard_is_its_own(site, note):
    key = found(f"DD_API_KEY={TAIL}\nDD_SITE={site}")["DD_API_KEY"]
    assert (key.note.partition(";")[0], key.is_brokered) == (note, not note)


def test_an_aws_key_is_one_secret_unless_it_is_for_another_store():
    text = f"AWS_ACCESS_KEY_ID=AKIA{'A' * 16}\nAWS_SECRET_ACCESS_KEY={TAIL * 2}\nAWS_REGION=eu-west-1\n"
    assert [(one.kind, len(one.entries)) for one in found(text).values()] == [("aws", 2)]
    assert list(found(text + "AWS_ENDPOINT_URL=http://localhost:1")) == ["AWS_SECRET_ACCESS_KEY"]
