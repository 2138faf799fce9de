"""The AWS CLI against MinIO over TLS, and signed requests beside those with a token.

FB_BENCH_QUICK=1 tries it out at a small size.
"""

import json
import os
import random
import subprocess
import time
from functools import partial

import psutil
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from benchmarks import load, nginx
from benchmarks.ratio import Ratio
from benchmarks.timing import command_milliseconds, interleaved
from tests.support.fb import FB, MARKER, Fb
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.programs import need
from tests.support.servers import authority_pem

QUICK = bool(os.environ.get("FB_BENCH_QUICK"))
MIB = 32 if QUICK else 2048
ROUNDS = 1 if QUICK else 3
LISTINGS = 2 if QUICK else 40


def measure(folder):
    with Fb(folder) as fb:
        fb.init().configure("upstream-ca", authority_pem())
        with running_minio(folder / "minio") as minio:
            minio.store(fb)
            yield from with_the_cli(fb, minio)
        yield request_rate(fb)


def with_the_cli(fb, minio):
    env = fb.env | {  # fb replaces the real key, so both commands can start from the same variables.
        "AWS_ACCESS_KEY_ID": ROOT_KEY["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": ROOT_KEY["SecretAccessKey"],
        "AWS_ENDPOINT_URL": f"https://{minio.host}",
        "AWS_CA_BUNDLE": str(minio.ca_file),
    }
    ways = {"fb": [FB, "secret", "run", need("aws"), "s3"], "direct": [need("aws"), "s3"]}
    times = command_milliseconds({name: [*start, "ls"] for name, start in ways.items()}, env, LISTINGS)
    yield Ratio("aws s3 ls", "ms", times["fb"], "direct", times["direct"], at_most=1.05)

    broker = psutil.Process(fb.json("broker", "status")["pid"])
    sizes = [broker.memory_info().rss]

    def seconds(command):
        start = time.perf_counter()
        with psutil.Popen([*command, "--only-show-errors"], env=env, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                sizes.append(broker.memory_info().rss)
                time.sleep(0.02)
        assert process.returncode == 0, f"{command} failed"
        return time.perf_counter() - start

    big, remote = fb.folder / "big", f"s3://{BUCKET}/big"
    with big.open("wb") as file:
        file.writelines([random.Random(0).randbytes(1 << 20)] * MIB)
    for what, ends in (("up", (big, remote)), ("down", (remote, big))):
        times = interleaved(
            {name: partial(seconds, [*start, "cp", *ends]) for name, start in ways.items()}, ROUNDS
        )
        yield Ratio(f"{MIB} MiB {what}", "s", times["fb"], "direct", times["direct"], at_most=1.5)
    assert big.stat().st_size == MIB << 20
    yield Ratio("broker's growth", "MB", (max(sizes) - sizes[0]) / 1e6, "the limit", 50, at_most=1)


def request_rate(fb):
    """The upstream answers 403 unless it sees the real token, or the real key's id."""
    real = f"^Bearer {MARKER[:5]}|Credential={ROOT_KEY['AccessKeyId']}/"
    server = f"""
        if ($http_authorization !~ "{real}") {{ return 403; }}
        location / {{ return 200 "{"0123456789abcdef" * 64}"; }}
    """
    with nginx.running(fb.folder / "upstream", server) as port:
        fb.set_secret("T", hosts=[f"127.0.0.1:{port}"])
        fb.set_secret("aws", json.dumps(ROOT_KEY), hosts=[f"127.0.0.1:{port}"])
        url, token, key = f"https://127.0.0.1:{port}/{BUCKET}/key", fb.lease("T"), fb.lease("aws")
        # One signed request, sent over and over: the broker checks it and signs anew each time.
        request = AWSRequest("GET", url)
        placeholder = Credentials(key["AWS_ACCESS_KEY_ID"], key["AWS_SECRET_ACCESS_KEY"])
        S3SigV4Auth(placeholder, "s3", "us-east-1").add_auth(request)
        trials = {
            "signed": partial(load.h2load, url, key["HTTPS_PROXY"], request.headers, 32),
            "token": partial(
                load.requests_per_second, load.Route(url, token["T"], "", token["HTTPS_PROXY"]), 32
            ),
        }
        rates = interleaved(trials, ROUNDS)
    return Ratio("signed requests", "req/s", rates["signed"], "with a token", rates["token"], at_least=0.5)
