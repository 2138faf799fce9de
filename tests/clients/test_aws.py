"""Real AWS clients, holding placeholders, against MinIO."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.programs import VENV_BIN, need, unavailable

# Clients switch to multipart at 8 MiB.
FILES = {"multipart.bin": random.Random(0).randbytes(9 << 20), "empty": b""} | {
    name: name.encode()
    for name in ("JULY 27.zip", "test%2F.txt", "a+b=c&d", "é 日本語 😀", "~*'()!@$,;:", "what?#[1]", "100%")
}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


@pytest.fixture(scope="module", params=["cli-v1", "cli-v2", "boto3"])
def client(request):
    if request.param == "boto3":
        return [sys.executable, Path(__file__).with_name("boto3_cli.py")]
    if request.param == "cli-v1":
        return [VENV_BIN / "aws"]
    if not subprocess.check_output([need("aws"), "--version"]).startswith(b"aws-cli/2."):
        unavailable("AWS CLI v2 is not installed; `make tools` installs it")
    return [need("aws")]


@pytest.fixture(scope="module")
def session_key(minio):
    return minio.temporary_key()


@pytest.fixture
def key(fb, minio, session_key):
    """A client cannot tell which kind of key is behind its placeholder, so this one has every part."""
    minio.store(fb, session_key)
    return session_key


def run(fb, *command, **options):
    return fb.run("secret", "run", "-s", "aws", *command, **options)


def assert_holds_no_part_of(key, done):
    for name in key.keys() - {"Expiration"}:
        assert key[name] not in done.stdout + done.stderr, name


def test_the_main_job_needs_no_option_and_is_recorded(fb, minio):
    minio.store(fb)
    assert BUCKET in fb.run("secret", "run", "aws", "s3", "ls").stdout
    assert minio.host in fb.run("audit", "list", "--json", "-n", "2").stdout


def test_lists_buckets(fb, minio, client):
    minio.store(fb)
    done = run(fb, *client, "s3", "ls")
    assert BUCKET in done.stdout
    assert_holds_no_part_of(ROOT_KEY, done)


def test_multipart_and_odd_keys_go_up_and_come_down_whole(fb, minio, client, key, tmp_path):
    prefix, up, down = f"{tmp_path.name}/", tmp_path / "up", tmp_path / "down"
    up.mkdir()
    for name, content in FILES.items():
        (up / name).write_bytes(content)

    run(fb, *client, "s3", "sync", up, f"s3://{BUCKET}/{prefix}")
    stored = minio.client().list_objects_v2(Bucket=BUCKET, Prefix=prefix)["Contents"]
    tags = {entry["Key"].removeprefix(prefix): entry["ETag"] for entry in stored}
    assert tags.keys() == FILES.keys()
    assert tags["multipart.bin"].endswith('-2"'), "it did not go up in two parts"

    run(fb, *client, "s3", "sync", f"s3://{BUCKET}/{prefix}", down)
    assert {path.name: path.read_bytes() for path in down.iterdir()} == FILES


def test_minio_rejects_a_wrong_real_key(fb, minio):
    wrong = ROOT_KEY | {"SecretAccessKey": ROOT_KEY["SecretAccessKey"][::-1]}
    minio.store(fb, wrong)
    done = run(fb, "aws", "s3", "ls", status=None)
    assert done.returncode != 0
    assert "SignatureDoesNotMatch" in done.stderr
    assert_holds_no_part_of(wrong, done)


def test_the_childs_environment_holds_no_real_key(fb, key):
    done = run(fb, "env")
    assert "AWS_SECRET_ACCESS_KEY=" in done.stdout
    assert_holds_no_part_of(key, done)


def test_the_clis_debug_log_holds_no_real_key(fb, key):
    done = run(fb, "aws", "--debug", "s3", "ls")
    assert "Credential=AKIA" in done.stderr
    assert_holds_no_part_of(key, done)


def test_a_real_key_in_a_download_is_scrubbed(fb, minio, key):
    minio.client().put_object(Bucket=BUCKET, Key="leak", Body=f"before {key['SecretAccessKey']} after")
    unchecked = {"AWS_RESPONSE_CHECKSUM_VALIDATION": "when_required"}  # A scrubbed body has another checksum.
    done = run(
        fb, "sh", "-c", f"aws s3 cp s3://{BUCKET}/leak -; echo; echo $AWS_SECRET_ACCESS_KEY", env=unchecked
    )
    downloaded, placeholder = done.stdout.splitlines()
    assert downloaded == f"before {placeholder} after"


def test_the_users_own_keys_and_profile_do_not_interfere(fb, minio):
    minio.store(fb)
    theirs = {"AWS_ACCESS_KEY_ID": "AKIAOLD", "AWS_SESSION_TOKEN": "stale", "AWS_PROFILE": "absent"}
    assert BUCKET in run(fb, "aws", "s3", "ls", env=theirs | {"NO_PROXY": "*", "no_proxy": "*"}).stdout


RCLONE_REMOTE = ":s3,provider=Minio,env_auth=true,upload_cutoff=6M:"


@pytest.mark.parametrize("program", ["s5cmd", "rclone"])
def test_clients_written_in_go(fb, minio, key, program, tmp_path):
    """They get the endpoint from fb, in a spelling that Go sends through a proxy."""
    prefix, up, down = f"{BUCKET}/{tmp_path.name}/", tmp_path / "up", tmp_path / "down"
    up.mkdir()
    for name, content in FILES.items():
        (up / name).write_bytes(content)
    if program == "s5cmd":
        copy = ["cp", "--part-size", "5"]
        steps = [[*copy, f"{up}/", f"s3://{prefix}"], [*copy, f"s3://{prefix}*", f"{down}/"]]
    else:
        remote = RCLONE_REMOTE + prefix
        steps = [["copy", up, remote], ["copy", remote, down]]
    for step in steps:
        assert_holds_no_part_of(key, run(fb, need(program), *step))
    assert {path.name: path.read_bytes() for path in down.iterdir()} == FILES


def test_a_plain_command_works_inside_a_thread(fb, key):
    shutil.copy(need("s5cmd"), fb.work)
    done = fb.run("thread", "run", "-s", "aws", "--", "sh", "-c", "aws s3 ls && ./s5cmd ls && env")
    assert done.stdout.count(BUCKET) == 2
    assert_holds_no_part_of(key, done)


# The S3 backend is built in, so nothing is downloaded.
BACKEND = """
terraform {
  backend "s3" {
    profile        = "%s"
    region         = "us-east-1"
    bucket         = "%s"
    key            = "site.tfstate"
    use_lockfile   = true
    use_path_style = true
    # MinIO has no accounts to ask about.
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}
output "answer" { value = 42 }
"""


def test_opentofus_profile_chooses_among_imported_keys(fb, minio, tmp_path):
    def tofu(*words, status=0):
        options = {"env": {"CHECKPOINT_DISABLE": "1"}, "cwd": tmp_path, "status": status}
        return fb.run("secret", "run", need("tofu"), *words, "-no-color", **options)

    keys = {"default": ("AKIAUNKNOWNTOMINIO77", "x" * 40), "staging": ROOT_KEY.values()}
    (tmp_path / "config").write_text(
        "".join(
            f"[profile {name}]\nendpoint_url = https://{minio.host}\n"
            f"aws_access_key_id = {key_id}\naws_secret_access_key = {secret}\n"
            for name, (key_id, secret) in keys.items()
        )
    )
    profiles = ("--aws-profile", "default", "--aws-profile", "staging")
    fb.admin("secret", "import", *profiles, "--yes", env={"AWS_CONFIG_FILE": str(tmp_path / "config")})

    (tmp_path / "main.tf").write_text(BACKEND % ("default", BUCKET))
    assert "InvalidAccessKeyId" in tofu("init", status=1).stderr
    (tmp_path / "main.tf").write_text(BACKEND % ("staging", BUCKET))
    tofu("init")
    tofu("apply", "-auto-approve")
    state = json.load(minio.client().get_object(Bucket=BUCKET, Key="site.tfstate")["Body"])
    assert state["outputs"]["answer"]["value"] == 42
