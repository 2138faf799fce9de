"""MinIO over TLS: an S3 that checks signatures with code that is neither fb's nor botocore's."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
import httpx
from botocore.config import Config

from tests.support.daemons import serving, write_certificate
from tests.support.fb import eventually
from tests.support.programs import need
from tests.support.servers import free_port

ROOT_KEY = {
    "AccessKeyId": "AKIAREALKEYOFMINIO77",
    "SecretAccessKey": "r3al+Secret/OfMinio9xQ2vLk7Tz1Bn5Wc8Yh4Jd",
}
BUCKET = "photos"


@dataclass
class Minio:
    port: int
    ca_file: Path

    @property
    def host(self):
        return f"localhost:{self.port}"

    def client(self, service="s3"):
        """Goes direct, with the real key."""
        session = boto3.Session(*ROOT_KEY.values(), region_name="us-east-1")
        url, direct = f"https://{self.host}", Config(proxies={})
        return session.client(service, endpoint_url=url, verify=str(self.ca_file), config=direct)

    def temporary_key(self):
        role = {"RoleArn": "arn:minio:iam:::role/unused", "RoleSessionName": "test"}
        key = self.client("sts").assume_role(**role)["Credentials"]
        return key | {"Expiration": key["Expiration"].isoformat()}

    def store(self, fb, key=ROOT_KEY):
        fb.set_secret("aws", json.dumps(key), kind="aws", hosts=[self.host])


@contextmanager
def running_minio(folder, *more_names):
    """With one bucket. Its certificate also covers `more_names`."""
    minio = Minio(free_port(), folder / "certs/ca.pem")
    write_certificate(folder / "certs", *more_names)
    env = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ROOT_KEY["AccessKeyId"],
        "MINIO_ROOT_PASSWORD": ROOT_KEY["SecretAccessKey"],
        "MINIO_DOMAIN": "s3.amazonaws.com",  # So that BUCKET.s3.amazonaws.com names a bucket.
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [need("minio"), "server", "--quiet", f"--address=127.0.0.1:{minio.port}", "--certs-dir=certs"]
    with serving([*command, "data"], minio.port, env=env, cwd=folder):
        health = f"https://{minio.host}/minio/health/cluster"
        eventually(lambda: httpx.get(health, verify=False, trust_env=False).is_success, seconds=60)
        minio.client().create_bucket(Bucket=BUCKET)
        yield minio
