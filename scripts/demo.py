"""The main job, in a throwaway vault, against an S3 on loopback that checks signatures."""

import json
import logging
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import boto3
from moto import settings
from moto.server import ThreadedMotoServer

from broker.errors import BrokerError
from broker.threads import sandbox

BUCKETS = ("invoices", "photos")
ALLOW_S3 = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}


@contextmanager
def embedded_s3():
    """Yields its URL and the one key that it accepts."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        url = "http://{}:{}".format(*server.get_host_and_port())
        connect = partial(boto3.Session("setup", "setup", region_name="us-east-1").client, endpoint_url=url)
        s3, iam = connect("s3"), connect("iam")
        for bucket in BUCKETS:
            s3.create_bucket(Bucket=bucket)
        iam.create_user(UserName="demo")
        iam.put_user_policy(UserName="demo", PolicyName="s3", PolicyDocument=json.dumps(ALLOW_S3))
        key = iam.create_access_key(UserName="demo")["AccessKey"]
        settings.INITIAL_NO_AUTH_ACTION_COUNT = 0  # From here on, moto checks every signature.
        yield url, {name: key[name] for name in ("AccessKeyId", "SecretAccessKey")}
    finally:
        server.stop()


def isolate(folder):
    """Leave the user's own vault, keyring, proxy and AWS profile out of it."""
    kept = {name: os.environ[name] for name in ("TERM", "LANG", "COLUMNS") if name in os.environ}
    os.environ.clear()
    os.environ.update(
        kept,
        PATH=f"{Path(sys.executable).parent}:{os.defpath}",
        HOME=folder,
        FB_HOME=f"{folder}/fb",
        PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring",
        AWS_EC2_METADATA_DISABLED="true",
    )
    os.chdir(folder)


def step(comment, command, stdin="", succeeds=True):
    print(f"\n# {comment}\n$ {command}", flush=True)
    status = subprocess.run(shlex.split(command), input=stdin, text=True).returncode
    if (status == 0) != succeeds:
        sys.exit(f"The demo did not expect exit status {status}.")


def show(url, key):
    admin = "fb --key-file admin.key"
    step("Make a vault.", f"{admin} init")
    store = f"{admin} secret set aws --kind aws --host {url}"
    step(f"Store the real key, {key['AccessKeyId']}, from standard input.", store, json.dumps(key))
    step("The main job.", "fb secret run aws s3 ls")
    step(
        "What the child saw: a placeholder key, and the way to the broker.",
        "fb secret run -s aws sh -c 'env | grep -E \"^(AWS_(ACCESS|SECRET|ENDPOINT)|HTTP_PROXY)\" | sort'",
    )
    step(
        "Sent around the broker, the placeholder is worth nothing.",
        "fb secret run -s aws env no_proxy=127.0.0.1 aws s3 ls",
        succeeds=False,
    )
    show_thread()
    step("The audit record.", "fb audit list")


def show_thread():
    try:
        subprocess.run(sandbox.trial(), check=True, capture_output=True)
    except (BrokerError, subprocess.CalledProcessError):
        print("\n# This machine has no kernel lock for a thread. `fb doctor` names the remedy.")
        return
    os.mkdir("project")
    Path("project/.env").write_text("PASSWORD=plaintext\n")
    thread = "fb thread run --name demo --folder project -s aws"
    step("In a thread, plain commands work.", f"{thread} aws s3 ls")
    step(
        "There, the vault, the key file and the project's .env are out of reach.",
        "fb thread run --name demo cat .env ../admin.key ../fb/vault.db",
        succeeds=False,
    )


def main():
    with tempfile.TemporaryDirectory(prefix="fb-demo-") as folder:
        isolate(folder)
        try:
            with embedded_s3() as (url, key):
                show(url, key)
        finally:
            subprocess.run(["fb", "broker", "stop"], capture_output=True)


if __name__ == "__main__":
    main()
