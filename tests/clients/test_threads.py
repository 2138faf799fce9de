"""Real programs at work in a thread, against local servers."""

import io
import json
import subprocess
import tarfile
import zipfile

import pytest

from tests.support.agents import Claude, Codex
from tests.support.fb import MARKER
from tests.support.git_host import git_host
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.model import Model
from tests.support.permissions import add_rule
from tests.support.programs import TOOLS, need
from tests.support.servers import Server, response
from tests.support.threads import inside, need_lock, path_with

HOST = "service.example.test"


@pytest.fixture(scope="module")
def module_server(fb):
    with Server(names=(HOST, "api.anthropic.com", "api.openai.com")) as server:
        yield server


@pytest.fixture(autouse=True)
def routed(fb, server):
    names = (HOST, "api.anthropic.com", "api.openai.com")
    fb.configure("connect-to", ",".join(f"{name}:443:127.0.0.1:{server.port}" for name in names))


def test_commit_and_push_in_a_worktree_leave_its_siblings_alone(fb, server, tmp_path):
    def git(*arguments, cwd=fb.work):
        return subprocess.check_output([need("git"), *arguments], cwd=cwd, env=fb.env, text=True)

    (fb.user_home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    git("init", "--quiet", "--bare", tmp_path / "remote.git")
    git("init", "--quiet", "--initial-branch=main", "main")
    main, feature, sibling = (fb.work / name for name in ("main", "feature", "sibling"))
    git("commit", "--quiet", "--allow-empty", "--message=First", cwd=main)
    git("remote", "add", "origin", f"https://{HOST}/remote.git", cwd=main)
    for tree in (feature, sibling):
        git("worktree", "add", "--quiet", tree, cwd=main)
    server.handler = git_host(tmp_path, MARKER)
    fb.set_secret("GIT", hosts=[HOST])

    script = f"""echo work > file; git add file; git commit -qm Work; git push -qu origin feature
        git worktree prune || true; git gc -q --prune=now || true; test ! -e {sibling}/.git"""
    inside(fb, script, "-s", "GIT", cwd=feature)

    assert git("log", "--format=%an %s", "-1", "feature", cwd=tmp_path / "remote.git") == "Test Work\n"
    assert git("rev-parse", "--abbrev-ref", "@{upstream}", cwd=feature) == "origin/feature\n"
    assert git("status", "--porcelain", "--branch", cwd=sibling) == "## sibling\n"


def test_npm_install(fb, server):
    archive, manifest = io.BytesIO(), {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "module.exports = 42"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": f"https://{HOST}/tiny.tgz"}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    pages = {"/tiny": json.dumps(listing).encode(), "/tiny.tgz": archive.getvalue()}
    server.handler = lambda seen: response(pages[seen.target])
    (project := fb.work / "node").mkdir()
    (project / "package.json").write_text("{}")
    install = f"npm install tiny --registry https://{HOST} --no-audit --no-fund --no-update-notifier >&2"
    done = inside(fb, f"{install}; node -p 'require(\"tiny\")'", cwd=project, env=path_with(fb, "node"))
    assert done.stdout == "42\n"


def test_uv_sync(fb, server):
    wheel, name = io.BytesIO(), "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print(42)")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    pages = {"/simple/tiny/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": wheel.getvalue()}
    server.handler = lambda seen: response(
        pages[seen.target] * (seen.method == "GET"), "Content-Type: text/html"
    )
    (project := fb.work / "python").mkdir()
    (project / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\ndependencies = ["tiny"]\n'
    )
    sync = f"uv sync --no-config --no-python-downloads --default-index https://{HOST}/simple"
    assert inside(fb, f"{sync}; .venv/bin/python -m tiny", cwd=project).stdout == "42\n"


def test_the_aws_sdk_for_javascript_which_ignores_proxy_variables(fb, tmp_path):
    modules = TOOLS / "node/node_modules"
    need("node")
    (fb.work / "sdk.js").write_text(f"""
        const s3 = require("{modules}/@aws-sdk/client-s3");
        const client = new s3.S3Client({{region: "us-east-1", forcePathStyle: true}});
        const where = {{Bucket: "{BUCKET}", Key: "from-js"}};
        client.send(new s3.PutObjectCommand({{...where, Body: "hello"}}))
            .then(() => client.send(new s3.GetObjectCommand(where)))
            .then(async (got) => console.log(await got.Body.transformToString(), process.env));
    """)
    with running_minio(tmp_path, HOST) as minio:
        fb.configure("connect-to", f"{HOST}:443:127.0.0.1:{minio.port}")
        fb.set_secret("aws", json.dumps(ROOT_KEY), kind="aws", hosts=[HOST])
        done = inside(fb, "node sdk.js", "-s", "aws", "--read", modules, env=path_with(fb, "node"))
    assert done.stdout.startswith("hello")
    assert not any(part in done.stdout for part in ROOT_KEY.values())


def test_java_which_has_a_trust_store_of_its_own(fb, server):
    fb.set_secret("JAVA", hosts=[HOST])
    (project := fb.work / "java").mkdir()
    (project / "Get.java").write_text(f"""
        class Get {{ public static void main(String[] arguments) throws Exception {{
            var connection = new java.net.URL("https://{HOST}/").openConnection();
            connection.setRequestProperty("Authorization", "Bearer " + System.getenv("JAVA"));
            connection.getInputStream().close();
        }} }}
    """)
    inside(fb, "java Get.java", "-s", "JAVA", cwd=project, env=path_with(fb, "java"))
    assert server.seen[-1].headers["authorization"] == f"Bearer {MARKER}"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_agent_has_its_key_brokered_and_obeys_the_hooks(fb, server, name):
    need_lock()
    (project := fb.work / name).mkdir()
    agent = (
        Claude("https://api.anthropic.com")
        if name == "claude"
        else Codex("https://api.openai.com", fb.user_home)
    )
    fb.set_secret(agent.key_variable, used_by=[name])
    (fb.work / "look").write_text("env | tee seen")
    add_rule(fb, "deny", "shell", "touch denied*")
    server.handler = model = Model(agent.shell("touch denied"), agent.shell(f"sh {fb.work}/look"))
    # Found on the PATH, and with no waiver for the hooks: the thread has to bring all that itself.
    arguments = agent.command[agent.command.index(need(name)) + 1 :]
    words = [word for word in arguments if word != "--dangerously-bypass-hook-trust"]
    env = agent.variables | path_with(fb, name, "node")
    fb.run(
        "thread",
        "run",
        "--trust-all",
        "--no-interactive",
        "--read",
        fb.work,
        name,
        *words,
        env=env,
        cwd=project,
    )

    assert "deny shell touch denied*" in model.results[0]
    assert [path.name for path in project.iterdir()] == ["seen"]
    assert "FB_THREAD" in model.results[1]
    assert MARKER not in (project / "seen").read_text()
    request = [seen for seen in server.seen if seen.method == "POST"][-1]
    assert request.headers.get("x-api-key", request.headers.get("authorization")).endswith(MARKER)
    assert b"fb secret request" in request.body()
