"""The broker's own calls to AWS.

botocore writes and reads the messages, and the proxy's connections carry them. A botocore client would
take its roots, proxy and endpoints from the environment and ~/.aws, where an agent could set them.
"""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode

from broker.binding import Binding, Secret
from broker.credentials.aws import signing, sigv4
from broker.credentials.aws.endpoints import reaches
from broker.credentials.aws.keys import AccessKey
from broker.credentials.aws.models import load, loader
from broker.credentials.aws.timestamps import current_timestamp
from broker.credentials.exchange import exchange
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.proxy.messages import Request, Response
from broker.proxy.upstream import Upstreams

if TYPE_CHECKING:
    from broker.services import Services

DEFAULT_REGION = "us-east-1"


class AwsError(BrokerError):
    """Only the code is kept. AWS's message may quote the request, and so a session token."""

    def __init__(self, operation: str, code: str, status: int) -> None:
        self.code = code if code.isalnum() and len(code) < 60 else f"HTTP {status}"
        self.status = status
        super().__init__(f"AWS answered {operation} with {self.code}")


class Calls(NamedTuple):
    """Calls that use a secret: within its binding, and recorded first."""

    services: "Services"
    secret: Secret
    who: Mapping[str, Any]
    region: str

    async def make(self, operation: str, key: AccessKey | None, **parameters: Any) -> dict[str, Any]:
        # An SSO login is AWS's own, and no store that --host names should see it.
        binding = self.secret.binding if key else Binding()
        record = {**self.who, "secrets": [self.secret.name], "operation": operation, "region": self.region}
        await self.services.audit.write("aws call", record | {"decision": "allow"})
        return await call(self.services.upstreams, operation, self.region, key, parameters, binding)


async def call(
    upstreams: Upstreams,
    operation: str,
    region: str,
    key: AccessKey | None,
    parameters: Mapping[str, Any],
    binding: Binding,
) -> dict[str, Any]:
    service, _, name = operation.partition(":")
    origin, signing_region = await asyncio.to_thread(endpoint, service, region, binding)
    described, request, body = await asyncio.to_thread(_write, service, name, parameters, origin)
    if key:
        scope = sigv4.Scope(b"", signing_region.encode(), service.encode())
        target = next(sigv4.canonical_targets(request.target, scope.service))
        digest, now = hashlib.sha256(body).hexdigest().encode(), current_timestamp(b"", time.time())
        signing.sign(request, key, scope, now, target, list(request.fields), digest)
    response, answer = await exchange(upstreams, origin, request.head() + body)
    parsed = await asyncio.to_thread(_read, described, response, answer)
    if response.status >= 300:
        raise AwsError(operation, str(parsed.get("Error", {}).get("Code")), response.status)
    return parsed


def endpoint(service: str, region: str, binding: Binding) -> tuple[Origin, str]:
    """Where to call, and the region to sign for."""
    host, signing_region = _awss_own(service, region)
    origin = Origin("https", host, 443)
    if reaches(binding, origin):
        return origin, signing_region
    if not binding.endpoint:
        raise BrokerError(f"no host is known for {service} in {region} that this secret may go to")
    return binding.endpoint, region


@lru_cache(maxsize=64)
def _awss_own(service: str, region: str) -> tuple[str, str]:
    from botocore.regions import EndpointResolver

    prefix = _model(service).endpoint_prefix
    found = EndpointResolver(loader().load_data("endpoints")).construct_endpoint(prefix, region) or {}
    return found.get("hostname", ""), found.get("credentialScope", {}).get("region", region)


@lru_cache(maxsize=8)
def _model(service: str) -> Any:
    from botocore.model import ServiceModel

    return ServiceModel(load(service))


def _write(
    service: str, name: str, parameters: Mapping[str, Any], origin: Origin
) -> tuple[Any, Request, bytes]:
    from botocore.serialize import create_serializer

    model = _model(service)
    described = model.operation_model(name)
    # Without validation, whose errors quote the parameters.
    wire = create_serializer(model.protocol, include_validation=False).serialize_to_request(
        parameters, described
    )
    body = (
        urlencode(wire["body"], quote_via=quote).encode() if isinstance(wire["body"], dict) else wire["body"]
    )
    query = urlencode(wire["query_string"], quote_via=quote)
    request = Request()
    request.method, request.version = wire["method"].encode(), b"1.1"
    request.target = f"{wire['url_path']}?{query}".removesuffix("?").encode()
    headers = {"Host": origin.authority, **wire["headers"], "Content-Length": str(len(body))}
    request.headers = [(header.encode(), value.encode()) for header, value in headers.items()]
    request.index_fields()
    return described, request, body


def _read(described: Any, response: Response, body: bytes) -> dict[str, Any]:
    from botocore.awsrequest import HeadersDict
    from botocore.parsers import ResponseParserError, create_parser

    headers = HeadersDict({name.decode(): value.decode("latin-1") for name, value in response.fields.items()})
    given = {"status_code": response.status, "headers": headers, "body": body}
    try:
        return dict(create_parser(described.service_model.protocol).parse(given, described.output_shape))
    except (ResponseParserError, KeyError):
        raise AwsError(described.name, "", response.status) from None
