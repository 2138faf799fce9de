"""Reading what deploy/ ships, so that the tests run its own lines."""

import re
import shlex
import socket
from collections import defaultdict
from contextlib import contextmanager

import yaml

from tests.support.programs import ROOT

DEPLOY = ROOT / "deploy"


def unit(scope):
    """Each setting of the system or user unit, with all of its values."""
    settings = defaultdict(list)
    for name, value in re.findall(r"^(\w+)=(.*)", (DEPLOY / f"systemd/{scope}/fb.service").read_text(), re.M):
        settings[name].append(value)
    return dict(settings)


@contextmanager
def notifications(address):
    """systemd's end of NOTIFY_SOCKET."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address.replace("@", "\0"))
        listener.settimeout(60)
        yield listener


def dockerfile():
    """The words of each instruction. Of several with one name, the last."""
    text = (DEPLOY / "container/Dockerfile").read_text().replace("\\\n", " ")
    return dict(re.findall(r"^([A-Z]+) +(.*)", text, re.M))


def variables(assignments):
    return dict(word.split("=", 1) for word in shlex.split(assignments))


def manifests():
    found = (one for path in DEPLOY.glob("kubernetes/*.yaml") for one in yaml.safe_load_all(path.read_text()))
    return {one["kind"]: one for one in found}
