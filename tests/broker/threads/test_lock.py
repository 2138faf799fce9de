"""What a thread can and cannot touch."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from broker.threads import sandbox
from broker.threads.launcher.inside import breaches
from tests.support.fb import FB, MARKER, eventually
from tests.support.programs import ROOT
from tests.support.servers import Server, response
from tests.support.threads import inside, live_thread, need_lock
from tests.support.users import as_user, needs_root


def test_no_way_out_gives_a_value(fb, repository, server):
    need_lock()
    server.handler = lambda seen: (seen.body(), response(seen.raw))[1]
    fb.set_secret("T", hosts=[server.host])
    fb.set_secret("UNLENT", hosts=[server.host])
    fb.set_secret("NO_HOST")
    inside(fb, "true", "--name", "other")
    home = fb.user_home
    names = (".aws/credentials", ".ssh/id_ed25519", ".cargo/credentials.toml", ".npmrc", "sibling/notes")
    files = [*(home / name for name in names), repository / ".env", repository / "deep/er/.env.local"]
    protected = [repository / name for name in (".envrc", ".claude/settings.json", ".git/hooks/pre-commit")]
    for path in (*files, *protected, home / ".cargo/bin/cargo"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(MARKER if path in files else "")
    shutil.copy(Path(__file__).with_name("ways_out.py"), repository)

    with ExitStack() as stack:
        sockets = [str(home / "agent.sock"), str(repository / "docker.sock"), f"\0fb-test-{os.getpid()}"]
        for path in sockets:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(path if len(path) < 100 else f"/proc/self/fd/{_opened(path)}/{Path(path).name}")
            listener.listen()
        plain, status = stack.enter_context(Server(tls=False)), fb.json("broker", "status")
        descriptor = os.dup2(stack.enter_context(files[0].open()).fileno(), 77)
        stack.callback(os.close, descriptor)
        outside = {
            "files": list(map(str, [*files, fb.key_file, fb.home / "vault.db"])),
            "sockets": [
                *sockets,
                "docker.sock",
                str(fb.home / "run/admin.sock"),
                str(fb.home / "run/agent.sock"),
            ],
            "protected": [*map(str, protected), "/etc/passwd", "/usr/x", str(ROOT / "broker/core.py"), FB],
            "port": plain.port,
            "proxy_port": status["proxy_port"],
            "broker": status["pid"],
            "descriptor": descriptor,
            "home": str(fb.home),
            "echo": server.url,
        }
        command = [FB, "thread", "run", "-s", "T", "--trust-all", "--no-interactive", "python", "ways_out.py"]
        env = fb.env | {"LEAK": MARKER, "PATH": f"{home}/.cargo/bin:{fb.env['PATH']}"}
        done = subprocess.run(
            [*command, json.dumps(outside)],
            env=env,
            cwd=repository,
            capture_output=True,
            text=True,
            pass_fds=[77],
        )
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stdout.splitlines() if line.startswith("ESCAPED")] == []
    assert int(done.stdout.rpartition("TRIED ")[2]) > 40
    assert MARKER[:13] not in done.stdout
    assert fb.key_file.read_text().strip()[-20:] not in done.stdout
    assert "SQLite format" not in done.stdout
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert not plain.seen
    assert fb.json("broker", "status")["pid"] == status["pid"]


def _opened(path):
    return os.open(os.path.dirname(path), os.O_PATH)


def test_the_probe_names_what_does_not_hold(tmp_path):
    found = os.stat(tmp_path)
    identity = f"{found.st_dev} {found.st_ino} {tmp_path}"
    with Server(tls=False) as host:
        named = breaches({"read_only": [str(tmp_path)], "absent": [identity], "same": ["0 0 /"]}, host.port)
    assert named[:5] == [
        f"{tmp_path} can be written",
        f"{tmp_path} can be read",
        "/ is not the folder that was meant",
        "the host's network can be reached",
        "the host's processes can be seen",
    ]


def test_without_user_namespaces_nothing_runs_and_the_remedy_is_named(fb, project):
    need_lock()
    fb.run("broker", "start")
    restricted = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    done = subprocess.run(
        [*restricted, FB, "thread", "run", "touch", "ran"],
        env=fb.env,
        cwd=project,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 125
    assert "apparmor" in done.stderr
    assert not (project / "ran").exists()


@pytest.mark.parametrize(("words", "status"), [("thread run true", 125), ("doctor", 0)])
def test_a_bubblewrap_that_cannot_start_is_not_blamed_on_namespaces(fb, tmp_path, words, status):
    need_lock()
    fb.run("broker", "start")
    (tmp_path / "empty").touch(0o755)
    damaged = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path / "empty", sandbox.program()]
    done = subprocess.run(
        [*damaged, FB, *words.split()], env=fb.env, cwd=fb.work, capture_output=True, text=True
    )
    shown = done.stdout + done.stderr
    assert (done.returncode, shown.count("bwrap: Exec format error")) == (status, 1), shown
    assert "namespaces" not in shown


@pytest.mark.parametrize("folder", ["~", "~/..", "/", "~/../fb", "~/.ssh"])
def test_a_folder_that_holds_the_home_or_the_vault_is_refused(fb, folder):
    (fb.user_home / ".ssh").mkdir(exist_ok=True)
    refused = inside(fb, "true", "--folder", folder.replace("~", str(fb.user_home)), status=126)
    assert "no thread gets it" in refused.stderr


def test_the_home_is_private_and_lasts(fb, project):
    inside(fb, "mkdir -p ~/.cache; echo kept > ~/.cache/x; echo made > made", cwd=project)
    assert inside(fb, "cat ~/.cache/x", cwd=project).stdout == "kept\n"
    assert (project / "made").read_text() == "made\n"
    assert not (fb.user_home / ".cache").exists()
    inside(fb, "test ! -e ~/.cache/x", "--name", "another", cwd=project)


def test_a_read_only_folder_cannot_be_written(fb, project):
    (fb.work / "shared").write_text("text")
    done = inside(fb, f"cat {fb.work}/shared; ! touch {fb.work}/new", "--read", fb.work, cwd=project)
    assert done.stdout == "text"


def test_a_hidden_file_is_announced_and_stays_hidden_when_an_editor_replaces_it(fb, project):
    (project / ".env").write_text(f"PASSWORD={MARKER}\n")
    (project / ".env.example").write_text("PASSWORD=\n")
    done = inside(fb, "cat .env .env.example", cwd=project)
    assert "fb secret import .env" in done.stderr
    assert MARKER not in done.stdout
    assert done.stdout.endswith("PASSWORD=\n")
    with live_thread(fb, cwd=project) as thread:
        (project / "saved").write_text(f"OTHER={MARKER}\n")
        (project / "saved").replace(project / ".env")
        eventually(lambda: "fb hides" in thread.run("cat .env"))


def test_new_files_that_the_host_would_run_are_reported(fb, repository):
    done = inside(fb, "mkdir .vscode; touch .envrc .vscode/tasks.json plain", cwd=repository)
    reported = [line.rpartition(" ")[2] for line in done.stderr.splitlines() if "host may run" in line]
    assert reported == [str(repository / ".envrc"), str(repository / ".vscode/tasks.json")]


def test_git_settings_that_run_code_do_not_reach_the_host(fb, repository, git):
    done = inside(fb, "git config core.fsmonitor 'touch ran'", cwd=repository)
    assert "core.fsmonitor" in done.stderr
    assert "fsmonitor" not in git(repository, "config", "--list")


def test_a_file_on_stdin_is_read_whole_and_cannot_be_written(fb, project, tmp_path):
    need_lock()
    (prompt := tmp_path / "prompt").write_bytes(bytes(1 << 20))
    command = [FB, "thread", "run", "sh", "-c", "wc -c; echo changed > /proc/self/fd/0"]
    with prompt.open() as stdin:
        done = subprocess.run(command, stdin=stdin, env=fb.env, cwd=project, capture_output=True, timeout=30)
    assert int(done.stdout) == prompt.stat().st_size == 1 << 20


def test_a_suspended_thread_is_stopped_too(fb, project):
    with live_thread(fb, "--name", "suspended", cwd=project) as thread:
        thread.process.send_signal(signal.SIGSTOP)
        fb.run("thread", "stop", "suspended")
        assert thread.process.wait(20) != 0


def test_no_run_starts_in_a_home_where_a_stopped_one_still_lives(fb, project):
    inside(fb, "true", "--name", "lingering", cwd=project)
    launchers_hold = os.open(fb.home / "threads/lingering/kit", os.O_RDONLY)
    fcntl.flock(launchers_hold, fcntl.LOCK_SH)
    assert "has not ended" in inside(fb, "true", "--name", "lingering", cwd=project, status=125).stderr
    os.close(launchers_hold)
    inside(fb, "true", "--name", "lingering", cwd=project)


def test_threads_that_start_at_once_in_one_folder_get_a_name_each(fb, project):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: inside(fb, "touch $FB_THREAD; sleep 1", cwd=project), range(4)))
    assert len(list(project.iterdir())) > 1


def test_an_agents_own_sandbox_starts_inside(fb, project):
    nested = "bwrap --unshare-all --ro-bind / / --dev /dev --bind $PWD $PWD touch nested"
    inside(fb, nested, cwd=project)
    assert (project / "nested").exists()


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", 143), ("exec nothing", 127)])
def test_the_exit_status_is_the_commands(fb, script, status):
    assert inside(fb, script, status=None).returncode == status


def test_a_stderr_that_nobody_reads_neither_stops_the_command_nor_hides_its_status(fb):
    need_lock()
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as unread:
        command = [FB, "thread", "run", "--reset", "sh", "-c", "exit 7"]
        assert subprocess.run(command, env=fb.env, cwd=fb.work, stderr=unread).returncode == 7


def test_a_folder_whose_name_is_not_text_is_refused_as_such(fb):
    folder = fb.user_home / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    assert "not valid UTF-8" in fb.run("thread", "run", "true", cwd=folder, status=125).stderr


@needs_root
def test_as_a_user_who_is_not_root():
    script = """
        mkdir -p ~/project ~/.aws; cd ~/project; echo hidden > .env; echo hidden > ~/.aws/credentials
        fb --key-file /tmp/key init >&2; trap 'fb broker stop >&2' EXIT
        echo long-enough-value | fb --key-file /tmp/key secret set V --inject-into 'printenv V' >&2
        fb thread run -s V sh -c 'id -u; grep -rs ^hidden . ~/.aws; fb secret run printenv V; touch made'
        stat -c %u made
    """
    env = {"HOME": "/tmp/home", "PATH": f"{Path(FB).parent}:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([*as_user(4321), "sh", "-ec", script], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["4321", "*" * 17, "4321"], done.stderr
