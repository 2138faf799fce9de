"""moto behind AWS's own names, over TLS. It checks no signature, so tests look at who signed instead."""

import re
from contextlib import contextmanager
from urllib.parse import parse_qs

import boto3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from moto.moto_api._internal.models import moto_api_backend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.test import Client

from tests.support.servers import Server, response

REGION = "us-east-1"
NAMES = (
    "localhost",
    "*.amazonaws.com",
    "*.s3.amazonaws.com",
    f"*.{REGION}.amazonaws.com",
    f"*.sso.{REGION}.amazonaws.com",
    "*.eu-west-1.amazonaws.com",
)


def signer_of(seen):
    return re.search(r"Credential=(\w+)", seen.headers["authorization"])[1]


def form_of(seen):
    return {name: values[0] for name, values in parse_qs(seen.body().decode("latin-1")).items()}


def error(code, status="403 Forbidden"):
    return response(
        f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>".encode(), status=status
    )


def leased_client(lease, service, key=None, region=REGION, **options):
    """boto3 as a child has it. `key` is STS's `Credentials`, if not the lease's own placeholder."""
    names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
    parts = [key.get(name) for name in names] if key else [lease[f"AWS_{n}"] for n in _VARIABLES]
    config = Config(proxies={"https": lease["HTTPS_PROXY"]}, retries={"total_max_attempts": 1}, **options)
    keys = dict(zip(("aws_access_key_id", "aws_secret_access_key", "aws_session_token"), parts, strict=False))
    endpoint = lease.env.get("AWS_ENDPOINT_URL")
    return boto3.client(
        service, region, endpoint_url=endpoint, verify=lease["AWS_CA_BUNDLE"], config=config, **keys
    )


_VARIABLES = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")


class Moto(Server):
    """`interfere(seen)` may answer in moto's place."""

    def __init__(self):
        self._app = DomainDispatcherApplication(create_backend_app)
        super().__init__(names=NAMES)

    def reset(self):
        super().reset()
        self.interfere = lambda seen: None
        self.handler = lambda seen: (seen.body(), self.interfere(seen) or self.serve(seen))[1]

    def serve(self, seen):
        reply = self._ask(
            seen.method, f"https://{seen.headers['host']}{seen.target}", seen.headers, seen.body()
        )
        headers = (f"{name}: {value}" for name, value in reply.headers if name.lower() != "content-length")
        return response(reply.data, *headers, status=reply.status)

    def calls(self, action):
        return [seen for seen in self.seen if form_of(seen).get("Action") == action]

    def client(self, service):
        """Straight into moto, with no connection."""
        client = boto3.client(service, REGION, aws_access_key_id="test", aws_secret_access_key="test")

        def send(request, **_):
            headers = {n: v.decode() if isinstance(v, bytes) else v for n, v in request.headers.items()}
            reply = self._ask(request.method, request.url, headers, request.body)
            answer = AWSResponse(request.url, reply.status_code, dict(reply.headers), None)
            answer._content = reply.data
            return answer

        client.meta.events.register("before-send", send)
        return client

    def _ask(self, method, url, headers, body):
        return Client(self._app).open(url, method=method, headers=headers, data=body)


@contextmanager
def running_moto(fb):
    """Every host that this fb connects to is then moto."""
    with Moto() as moto:
        fb.configure("connect-to", f"::127.0.0.1:{moto.port}")
        yield moto
    moto_api_backend.reset()
