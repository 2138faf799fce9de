"""fb installed outside the checkout runs the main job."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.docs.pages import block_under, stand_in, type_script
from tests.support.fb import Fb
from tests.support.install import CONDA_PYTHON, build_wheel, index_variables, install, snapshot
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.programs import need
from tests.support.system import follow_system_steps
from tests.support.terminal import CHOOSE, PROVE
from tests.support.threads import need_lock
from tests.support.users import OWN_PROCESSES, as_user, needs_root

NEWCOMER = 4321


def git_url(folder):
    return f"git+{snapshot(folder).as_uri()}"


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


# conda builds its Python for old systems, and so without some of `os`.
@pytest.fixture(scope="module", params=[(build_wheel, CONDA_PYTHON), (git_url, sys.executable)])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    make_source, python = request.param
    yield install(make_source(folder / "source"), folder, python)
    shutil.rmtree(folder)


@pytest.mark.parametrize("among_namesakes", [False, True])
def test_runs_the_main_job(program, minio, tmp_path, among_namesakes):
    with Fb(tmp_path) as fb:
        if among_namesakes:
            fb.env["PYTHONPATH"] = str(fb.work)
            for package in ("broker", "cli", "vault"):
                (fb.work / package).mkdir()
                (fb.work / package / "__init__.py").write_text("raise SystemExit('the wrong package')")

        def run(*arguments, stdin=""):
            command = [program, *arguments]
            return subprocess.check_output(command, input=stdin, env=fb.env, cwd=fb.work, text=True)

        admin = ("--key-file", fb.key_file)
        run(*admin, "init")
        run(*admin, "config", "set", "upstream-ca", minio.ca_file)
        run(*admin, "secret", "set", "aws", "--kind", "aws", "--host", minio.host, stdin=json.dumps(ROOT_KEY))
        assert BUCKET in run("secret", "run", "aws", "s3", "ls")

        need_lock()
        assert BUCKET in run("thread", "run", "-s", "aws", "aws", "s3", "ls")

        broker = psutil.Process(json.loads(run("broker", "status", "--json"))["pid"])
        assert broker.cmdline()[0].startswith(str(program.parents[1]))


def test_a_user_who_is_not_root_follows_the_readme_in_a_clean_clone(minio, new_fb):
    need_lock()
    folder, home = new_fb.folder, new_fb.user_home
    snapshot(folder / "source")
    shutil.copy(minio.ca_file, home)
    (home / ".aws").mkdir()
    profile = f"[default]\nendpoint_url = https://{minio.host}\n"
    key = "aws_access_key_id = {AccessKeyId}\naws_secret_access_key = {SecretAccessKey}\n".format(**ROOT_KEY)
    (home / ".aws/credentials").write_text(profile + key)
    stand_in(new_fb, "claude", 'echo "the agent sees $(aws s3 ls)"')
    env = new_fb.env | index_variables() | {"BROWSER": need("true"), "UV_PYTHON_DOWNLOADS": "never"}
    env |= {"PATH": f"{home}/.local/bin:{env['PATH']}", "UV_CONSTRAINT": "constraints.txt"}
    del env["FB_HOME"]
    if os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NEWCOMER}:{NEWCOMER}", folder], check=True)
        way = [word for one in reversed(folder.parents[:-1]) for word in ("--dir", one)]
        prefix = [*OWN_PROCESSES, *as_user(NEWCOMER, *way, "--bind", folder, folder)]
    else:
        prefix, new_fb.home = (), home / ".local/share/fb"  # So that its broker is stopped.

    # The one step that the README lacks is for MinIO's certificate.
    steps = block_under("README.md", "fb").replace(
        "fb secret run", "fb config set upstream-ca ~/ca.pem\nfb secret run"
    )
    script = f"git clone --quiet {folder}/source ~/fb; cd ~/fb\n{steps}"
    script += 'echo "user $(id -u) ran $(command -v fb)"'
    dialogue = (*CHOOSE, "what is checked", "", *PROVE, "[y/N]: ", "y", *PROVE, *PROVE)
    shown = type_script(prefix, script, env, *dialogue)
    assert f"user {os.getuid() or NEWCOMER} ran {home}/.local/bin/fb" in shown
    assert shown.count(BUCKET) == 2
    assert "#code=" in shown
    assert ROOT_KEY["SecretAccessKey"] not in shown + (home / ".aws/credentials").read_text()


@needs_root
@pytest.mark.skipif(not os.environ.get("FB_DEEP_TESTS"), reason="pip is slow; FB_DEEP_TESTS=1 runs it")
def test_the_system_service_is_installed_with_pip(tmp_path):
    assert "GITHUB_TOKEN=ghp_" in follow_system_steps(tmp_path, install=True)
