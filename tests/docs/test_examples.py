"""The manual's examples against local servers. Each test types all the `fb` lines under one heading."""

import json
import re
import subprocess

import pexpect
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.docs.pages import PAGES, Section, examples, stand_in
from tests.support.console import stranger
from tests.support.fb import MARKER, Fb, eventually
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.minting import GitHub, OAuthServer
from tests.support.moto import REGION, Moto, signer_of
from tests.support.permissions import waiting_hook
from tests.support.postgres import PASSWORD, database_url, postgres  # noqa: F401
from tests.support.programs import ROOT, need
from tests.support.servers import Server, authority
from tests.support.sshd import keep_ssh_from_real_home, new_key, sshd
from tests.support.team import Served
from tests.support.terminal import CHOOSE
from tests.support.threads import need_lock, path_with

# ruff: noqa: F811

# (page, heading): why its examples are not run.
NOT_RUN = {}
RUN = set()
ALLOW_ONCE = ("Enter chooses", "")
AWS_KEY = "aws_access_key_id = {AccessKeyId}\naws_secret_access_key = {SecretAccessKey}\n".format(**ROOT_KEY)


def runs(page, heading):
    RUN.add((page, heading))
    return pytest.mark.parametrize("section", [(page, heading)], indirect=True, ids=[page])


@pytest.fixture
def section(request, monkeypatch, tmp_path):
    """On the test's vault. Those that share one still have a folder and variables of their own."""
    fb = request.getfixturevalue("fb" if "fb" in request.fixturenames else "new_fb")
    monkeypatch.setattr(fb, "env", dict(fb.env))
    monkeypatch.setattr(fb, "work", fb.user_home / tmp_path.name)
    fb.work.mkdir()
    page, heading = request.param
    lines = (line for under, _, line in examples((ROOT / page).read_text()) if under == heading)
    yield (section := Section(fb, lines))
    assert not (section.begun and section.left), f"not run: {section.left}"


def test_every_example_is_run_or_has_a_reason():
    found = [
        (str(page.relative_to(ROOT)), heading)
        for page in PAGES
        for heading, language, _ in examples(page.read_text())
        if not (language == "sh" and page.name in ("secrets.md", "threads.md", "agents.md"))
    ]
    # test_docs.py runs those pages' sh blocks, and test_install.py the README's five first steps.
    assert [one for one in found if one not in RUN | NOT_RUN.keys()] == [("README.md", "fb")] * 5
    assert RUN | NOT_RUN.keys() <= set(found)


def test_examples_are_found_in_any_block():
    text = "# A\n```sh\n# no heading\nfb a \\\nb\n```\nfb prose\n## B\n```\n$ op read | fb c\noutput\n```\n"
    assert list(examples(text)) == [("A", "sh", "fb a  b"), ("B", "", "op read | fb c")]


def calls(url, variable):
    return f'{need("curl")} -fsS -H "Authorization: Bearer ${variable}" {url}'


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o600)


@runs("docs/kinds.md", "ssh-key")
def test_a_signed_commit_is_pushed(section, fb, tmp_path):
    def git(*words):
        return subprocess.check_output([need("git"), *words], cwd=fb.work, env=fb.env, text=True)

    need_lock()
    fb.env |= keep_ssh_from_real_home(fb)
    stand_in(fb, "claude", "ssh-add -l")
    write(fb.user_home / ".gitconfig", "[user]\nname=T\nemail=t@example.invalid\n[push]\ndefault=current")
    with sshd(tmp_path / "sshd") as host:
        write(fb.user_home / ".ssh/known_hosts", host.known_host)
        host.admit(new_key(fb.user_home / ".ssh/id_ed25519"))
        git("init", "-q", "--bare", remote := tmp_path / "remote.git")
        git("init", "-qb", "main")
        git("remote", "add", "origin", host.url(remote))
        write(fb.work / "fix", "")
        git("add", "fix")
        section.local = {"github.com": host.host}
        section.run("fb secret set")
        section.run("fb secret run git commit")
        section.run("fb secret run git push")
        assert "ED25519" in section.run("fb thread run")
    assert "BEGIN SSH SIGNATURE" in git("-C", remote, "cat-file", "commit", "main")


@runs("docs/kinds.md", "postgres")
def test_psql_and_a_migration_log_in(section, fb, postgres, database_url):
    fb.env |= path_with(fb, "psql") | {"PSQL_PAGER": ""}
    stand_in(fb, "python", 'psql "$DATABASE_URL" -c "CREATE TABLE migrated AS SELECT current_user"')
    section.run("fb secret set", "(hidden): ", database_url.replace("fb@", f"guarded:{PASSWORD}@"))
    assert "guarded" in section.run("fb secret run psql", "=> ", "SELECT current_user;", "(1 row)", r"\q")
    section.run("fb secret run -s")
    assert postgres.sql("SELECT tableowner FROM pg_tables WHERE tablename = 'migrated'", url=database_url)


@runs("docs/kinds.md", "oauth")
def test_an_access_token_is_minted(section, fb, server):
    server.handler = provider = OAuthServer(MARKER, "refresh")
    write(fb.work / "grant.json", json.dumps({"client_secret": MARKER, "refresh_token": "refresh"}))
    section.local = {
        "api.example.com": server.host,
        "login.example.com/oauth": server.host,
        "my-client": "'my client'",
    }
    section.run("fb secret set")
    assert '"number": 0' in section.run("fb secret run")
    assert provider.asked[0]["scope"] == "contacts.read"


@runs("docs/kinds.md", "github-app")
def test_an_installation_token_is_minted(section, own_fb):
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write(own_fb.work / "app.private-key.pem", private.decode())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    stand_in(own_fb, "gh", calls("https://api.github.com/repos/acme/shop/pulls", "GH_TOKEN"))
    with Server(names=("api.github.com",)) as server:
        server.handler = github = GitHub(public)
        own_fb.configure("connect-to", f"::127.0.0.1:{server.port}")
        section.run("fb secret set")
        assert '"number": 0' in section.run("fb secret run")
    assert github.asked[0]["permissions"] == {"contents": "write", "pull_requests": "write"}


@runs("docs/kinds.md", "Lifetime")
def test_limits_are_bound(section, fb):
    fb.set_secret("GITHUB_TOKEN")
    section.run("fb secret bind")
    assert "100/minute" in fb.run("secret", "show", "GITHUB_TOKEN").stdout


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio"), "*.amazonaws.com") as minio:
        yield minio


@runs("docs/aws.md", "AWS")
def test_a_profile_is_imported_and_used(section, own_fb, minio):
    need_lock()
    own_fb.configure("connect-to", f"::127.0.0.1:{minio.port}")
    write(own_fb.user_home / ".aws/credentials", f"[staging]\n{AWS_KEY}")
    stand_in(own_fb, "claude", "aws s3 ls")
    section.run("fb secret import", "[y/N]: ", "y")
    assert BUCKET in section.run("fb secret run")
    assert BUCKET in section.run("fb thread run")
    write(own_fb.user_home / ".aws/credentials", f"[default]\n{AWS_KEY}")
    own_fb.env |= path_with(own_fb, "aws")  # Only version 2 exports.
    section.run("aws configure export-credentials | fb secret set")


@runs("docs/aws.md", "Operations")
def test_rules_are_added(section, fb):
    for effect in ("deny", "ask", "allow"):
        section.run(f"fb policy {effect}")
    assert {"deny": "aws", "match": "s3:* s3://payroll"} in fb.api("/policy")["rules"]


@runs("docs/aws.md", "Signing forms")
def test_a_presigned_url_downloads(section, fb, minio):
    minio.client().put_object(Bucket=BUCKET, Key="app.zip", Body=b"the build")
    profile = f"[profile staging]\nendpoint_url = https://{minio.host}\n{AWS_KEY}"
    write(fb.user_home / ".aws/config", profile)
    fb.admin("secret", "import", "--aws-profile", "staging", "--yes")
    section.local = {"builds": BUCKET, " P]": " staging", " R]": f" {REGION}", "[": "", "]": ""}
    [url] = re.findall(rf"https://{minio.host}/\S+", section.run("fb secret presign", *ALLOW_ONCE))
    assert (
        subprocess.check_output([need("curl"), "-fsS", "--cacert", minio.ca_file, url], env={})
        == b"the build"
    )


@runs("docs/aws.md", "A KMS key slot")
def test_a_kms_slot_is_added(section, fb, tmp_path):
    authority().cert_pem.write_to_path(tmp_path / "ca.pem")
    with Moto() as moto:
        profile = f"[profile vault]\nendpoint_url = {moto.url}\nca_bundle = {tmp_path}/ca.pem\n{AWS_KEY}"
        write(fb.user_home / ".aws/config", profile)
        arn = moto.client("kms").create_key()["KeyMetadata"]["Arn"]
        section.local = {"KEY": arn, " P]": " vault", " R]": f" {REGION}", "[": ""}
        section.run("fb key slots add kms")
        assert signer_of(moto.seen[-1]) == ROOT_KEY["AccessKeyId"]
    assert arn in fb.run("key", "slots").stdout


@runs("docs/team.md", "A CI job")
def test_a_job_holds_placeholders(section, new_fb, tmp_path):
    need_lock()
    write(tmp_path / "runner/rules.yaml", "rules:\n  - deny: http\n    match: example.com\n")
    key = dict(zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), ROOT_KEY.values(), strict=True))
    new_fb.env |= key | {"GITHUB_TOKEN": MARKER, "RUNNER_TEMP": str(tmp_path / "runner")}
    stand_in(new_fb, "claude", "printenv GITHUB_TOKEN AWS_SECRET_ACCESS_KEY")
    shown = section.run("fb thread run --ephemeral")
    assert "nothing was refused" in shown
    assert not any(value in shown for value in (MARKER, ROOT_KEY["SecretAccessKey"]))


@runs("docs/team.md", "A broker for other users and machines")
def test_a_device_uses_the_teams_token(section, own_fb, server, tmp_path):
    own_fb.set_secret("GITHUB_TOKEN", hosts=[server.host])
    own_fb.stop()
    served = Served(own_fb)
    section.local = {
        "KEY": own_fb.key_file,
        "0.0.0.0:8443": f"127.0.0.1:{served.port}",
        ":9090": f":{served.status_port}",
        "https://broker.example.com:8443": served.url,
    }
    with section.start("fb --key-file KEY broker serve") as broker, Fb(tmp_path / "device") as device:
        eventually(served.is_ready, seconds=60)
        code = max(section.run("fb device add").split(), key=len)
        section.run("fb login", ": ", code, fb=device)
        stand_in(device, "gh", calls(server.url, "GITHUB_TOKEN"))
        section.run("fb secret run", fb=device)
        broker.sendintr()
        broker.expect(pexpect.EOF)
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"


@runs("docs/postgresql.md", "A vault on PostgreSQL")
def test_a_vault_is_created_in_a_database(section, new_fb, postgres, database_url, tmp_path):
    write(tmp_path / "pgpass", f"*:*:*:guarded:{PASSWORD}\n")
    section.local = {
        "postgresql://fb@db.example.com/fb": database_url.replace("fb@", "guarded@"),
        "/etc/fb": tmp_path,
    }
    section.run("fb --key-file admin.key init")
    assert postgres.sql("SELECT count(*) FROM slots", url=f"{database_url}?user=postgres") == [(1,)]


@runs("docs/postgresql.md", "Moving a vault")
def test_a_vault_moves_into_a_database(section, own_fb, database_url):
    own_fb.set_secret("MOVED")
    section.local = {"URL": database_url}
    section.run("fb backup")
    section.run("fb restore", "[y/N]: ", "y")
    assert "MOVED" in own_fb.admin("secret", "list").stdout
    assert not (own_fb.home / "vault.db").exists()


@runs("docs/postgresql.md", "Admins")
def test_admins_have_names(section, new_fb, database_url):
    new_fb.admin("init", "--database", database_url)
    section.run("fb key slots add passphrase", *CHOOSE)
    section.run("fb key slots add key-file")
    assert {"alice", "bob"} <= set(new_fb.run("key", "slots").stdout.split())


@runs("docs/import.md", "Moving in")
def test_an_env_file_is_replaced_and_still_runs(section, fb):
    write(fb.work / ".env", f"PORT=3000\nOPENAI_API_KEY=sk-{'a1B2' * 12}\nSESSION_SECRET={MARKER}\n")
    stand_in(fb, "npm", f'test "$SESSION_SECRET" = "{MARKER}"; echo "serving on $PORT"')
    section.run("fb secret import", "Import 2 secrets, and leave references in the file? [y/N]: ", "y")
    assert (fb.work / ".env").read_text().count("fb://") == 2
    assert "serving on 3000" in section.run("fb secret run", *ALLOW_ONCE)


@runs("docs/approvals.md", "Approvals")
def test_a_question_is_answered_at_the_watch(section, fb):
    with section.start("fb approvals watch") as watch:
        watch.expect_exact("Waiting for questions")
        with waiting_hook(fb, "git pull --rebase") as verdict:
            watch.expect_exact("Allow partial command: shell git pull *")
            watch.expect_exact("Enter chooses")
            watch.send("\r")
            assert verdict() == "allow"
        watch.sendintr()
        watch.expect(pexpect.EOF)


@runs("docs/console.md", "The console")
def test_the_consoles_code_logs_in(section, fb):
    fb.env["BROWSER"] = need("true")
    address, code = re.search(r"(http\S+)#code=([\w-]+)", section.run("fb console")).groups()
    with stranger(address) as client:
        assert client.post("/api/login", headers={"Authorization": f"Bearer {code}"}).json()["token"]
