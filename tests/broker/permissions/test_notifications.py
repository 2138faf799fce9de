import html
import json
import subprocess
import sys

from broker.permissions.notifications import command_for
from tests.support.permissions import queue_ask
from tests.support.programs import ROOT, need


def test_the_desktop_gets_an_agents_words_as_plain_text(new_fb):
    need("notify-send")
    desktop = [need("dbus-run-session"), "--", sys.executable, "-m", "tests.support.desktop"]
    with subprocess.Popen(desktop, env=new_fb.env, cwd=ROOT, stdout=subprocess.PIPE, text=True) as session:
        new_fb.env["DBUS_SESSION_BUS_ADDRESS"] = session.stdout.readline().strip()
        queue_ask(new_fb.init(), "deploy '<b>x</b> \x1b[2J \u202e \\074i\\076' --token=ghp_" + "aB3" * 12)
        body = json.loads(session.stdout.readline())
    assert body.isprintable()
    assert "<" not in body
    assert "aB3" not in body
    assert r"deploy '<b>x</b> \x1b[2J \u202e \074i\076'" in html.unescape(body)


def test_on_macos_the_text_is_an_argument_and_not_script():
    text = '" & (do shell script "true") & "'
    *script, separator, argument = command_for(text, "darwin")
    assert (separator, argument) == ("--", text)
    assert "do shell" not in " ".join(script)
