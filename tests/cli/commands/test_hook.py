import json
import subprocess

from tests.support.permissions import tool_call


def test_the_installed_command_works_and_only_an_admin_takes_it_out(fb):
    fb.run("hook", "install", "kiro", env={"KIRO_HOME": str(fb.folder / "moved")})
    file = fb.folder / "moved/hooks/fb.json"
    command = json.loads(file.read_text())["hooks"][0]["action"]["command"]
    call = tool_call(fb, "read_file", {"path": ".env"})
    done = subprocess.run(command, shell=True, env=fb.env, input=call, text=True, capture_output=True)
    assert (done.returncode, "deny read" in done.stderr) == (2, True)

    fb.run("hook", "uninstall", "kiro", env={"KIRO_HOME": str(fb.folder / "moved")}, status=None)
    assert file.exists()
    fb.admin("hook", "uninstall", "kiro", env={"KIRO_HOME": str(fb.folder / "moved")})
    assert not file.exists()


def test_installing_before_init_warns(new_fb):
    assert "fb init" in new_fb.run("hook", "install", "claude").stdout
