"""From a request to `service:Operation`, in each of AWS's protocols. No I/O.

A request is read in every way that its service might read it. If two readings differ, it is refused.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from broker.credentials.aws.hazards import Hazard, hazards_of
from broker.credentials.aws.models import Model
from broker.credentials.aws.routes import Route, best_routes
from broker.errors import Refusal
from broker.proxy.messages import Request

MAX_INSPECTED_BYTES = 16 << 20
UNKNOWN = "Unknown"

# Rules use IAM's prefixes, which are the signing names but for these.
_PREFIXES = {"monitoring": "cloudwatch", "tagging": "tag", "s3control": "s3", "iotdata": "iot"}
_OVERRIDING_HEADERS = frozenset((b"x-http-method-override", b"x-http-method", b"x-method-override"))
_CBOR_PATH = re.compile(rb"/service/([^/]+)/operation/([^/]+)/?$")
_PLAIN_CALL = re.compile(rb"(GET|POST) (/|/[0-9]+/[\w.-]+/?)")  # The longer path is a queue's.
_NAME = re.compile(r"[A-Za-z0-9]{1,128}")


def _spelled_anyhow(word: str) -> bytes:
    return "".join(f"(?:{c}|%{ord(c):x}|%{ord(c.upper()):x})" for c in word).encode()


# Some servers split at semicolons too.
_ACTION = re.compile(rb"[&;]%b=([^&;]*)" % _spelled_anyhow("action"), re.IGNORECASE)


class Ambiguous(Refusal):
    def __init__(self, service: str, why: str) -> None:
        super().__init__(f"this {service} request does not name exactly one operation: {why}")


class Operation(NamedTuple):
    name: str  # service:Operation
    hazard: Hazard


class Service:
    """The operations of all the models that share a signing name."""

    def __init__(self, signing_name: str, models: Iterable[Model]) -> None:
        self.name = _PREFIXES.get(signing_name, signing_name)
        self.names_in_body = False
        self._operations: dict[str, Operation] = {}
        self._targets: set[str] = set()
        self._routes: defaultdict[str, list[Route]] = defaultdict(list)
        for model in models:
            self._add(model)
        routes = [route for same_method in self._routes.values() for route in same_method]
        self._markers = frozenset(marker for route in routes for marker in route.needs)
        self._header_markers = frozenset(marker.encode() for marker in self._markers if marker[0] != "?")
        self._subresources = frozenset(marker for route in routes for marker in route.fixed)
        self._routed = lru_cache(maxsize=256)(self._route)
        self._routed_s3 = lru_cache(maxsize=256)(self._route_s3)

    def find(self, name: str) -> Operation | None:
        return self._operations.get(name.lower())

    def decode(self, request: Request, host: str, body: bytes) -> Operation:
        path, _, query = request.target.partition(b"?")
        segments = tuple(unquote(part) for part in path.decode("latin-1").split("/") if part)
        if "." in segments or ".." in segments:
            raise Ambiguous(self.name, "its path has a . or .. in it")
        routed = self._routed(request.method, segments, self._markers_in(request), host)
        names = {route.operation for route in routed}
        if self.names_in_body:
            names |= self._named(request, path, query, body, is_routed=bool(routed))
            # A store that ignores the signature's service would go by the method and path.
            is_call = _PLAIN_CALL.fullmatch(request.method + b" " + path) or (
                request.method == b"POST" and _CBOR_PATH.match(path)
            )
            if names and not (routed or is_call):
                raise Ambiguous(self.name, "its method or path is not that of such a call")
        return self._only(names)

    def decode_s3(self, request: Request, bucket: str, key: str) -> Operation:
        level = ("bucket", "key") if key else ("bucket",) if bucket else ()
        return self._routed_s3(request.method, level, self._markers_in(request))

    def _route_s3(self, method: bytes, level: tuple[str, ...], markers: frozenset[str]) -> Operation:
        routed = self._route(method, level, markers, "")
        # It could not be told from ListBuckets but by its host, and does no more.
        names = {route.operation for route in routed} - {"ListDirectoryBuckets"}
        for route in routed:
            if stray := (markers & self._subresources) - route.needs:
                raise Ambiguous(self.name, f"{min(stray)} does not belong to {route.operation}")
        return self._only(names)

    def _add(self, model: Model) -> None:
        metadata, order = model["metadata"], list(Hazard)
        is_rest = metadata["protocol"].startswith("rest")
        self.names_in_body |= not is_rest
        if "targetPrefix" in metadata:
            self._targets.add(metadata["targetPrefix"])
        for name, hazard in hazards_of(self.name, model).items():
            namesake = self.find(name)
            if namesake is None or order.index(namesake.hazard) < order.index(hazard):
                self._operations[name.lower()] = Operation(f"{self.name}:{name}", hazard)
            if is_rest:
                route = Route.of(name, model)
                self._routes[route.method].append(route)

    def _route(
        self, method: bytes, segments: tuple[str, ...], markers: frozenset[str], host: str
    ) -> list[Route]:
        return best_routes(self._routes.get(method.decode(), ()), segments, markers, host)

    def _markers_in(self, request: Request) -> frozenset[str]:
        fields = request.fields
        if not _OVERRIDING_HEADERS.isdisjoint(fields):
            raise Ambiguous(self.name, "a header overrides its method")
        found = {name.decode() for name in self._header_markers.intersection(fields) if fields[name]}
        for name, value in query_pairs(request.target):
            # A presigned URL carries its headers in the query.
            found.update((f"?{name}", f"?{name}={value}", name.lower()))
        return self._markers.intersection(found)

    def _named(self, request: Request, path: bytes, query: bytes, body: bytes, is_routed: bool) -> set[str]:
        """The names that the JSON, CBOR, query and EC2 protocols would each take."""
        fields, targets = request.fields, []
        if b"x-amz-target" in fields:
            targets += [
                one.rpartition(".")[::2] for one in fields[b"x-amz-target"].decode("latin-1").split(",")
            ]
        if cbor := _CBOR_PATH.search(path):
            targets.append((cbor[1].decode("latin-1"), cbor[2].decode("latin-1")))
        actions = _ACTION.findall(b"&" + query)
        # Only a body that its service surely takes for a document can hold any text.
        is_document = re.match(rb"application/[\w.-]*(json|cbor)", fields.get(b"content-type", b""))
        if not (is_document and (is_routed or any(prefix in self._targets for prefix, _ in targets))):
            actions += _ACTION.findall(b"&" + self._form(request, body))
        return {name for _, name in targets} | {unquote_plus(one.decode("latin-1")) for one in actions}

    def _form(self, request: Request, body: bytes) -> bytes:
        coding = request.fields.get(b"content-encoding")
        if coding and len(body) <= MAX_INSPECTED_BYTES:
            unpacker = zlib.decompressobj(wbits=31)
            try:
                body = unpacker.decompress(body, MAX_INSPECTED_BYTES)
            except zlib.error:
                raise Ambiguous(self.name, "its body is encoded, and not with gzip") from None
            if unpacker.unused_data or not unpacker.eof:
                raise Ambiguous(self.name, "its compressed body cannot be read to its end")
        if len(body) > MAX_INSPECTED_BYTES:
            raise Ambiguous(self.name, f"its form is larger than {MAX_INSPECTED_BYTES >> 20} MiB")
        return body

    def _only(self, names: set[str]) -> Operation:
        if len(names) == 1 and (known := self.find(min(names))):
            return known
        if not all(map(_NAME.fullmatch, names)):
            raise Ambiguous(self.name, "what stands for it is not a name")
        if len(names) > 1:
            raise Ambiguous(self.name, f"it could be {' or '.join(sorted(names)[:4])}")
        return Operation(f"{self.name}:{min(names, default=UNKNOWN)}", Hazard.UNKNOWN)


def signing_names_of(prefix: str) -> list[str]:
    return [prefix, *(name for name, its_prefix in _PREFIXES.items() if its_prefix == prefix)]


def query_pairs(target: bytes) -> list[tuple[str, str]]:
    if not (query := target.partition(b"?")[2].decode("latin-1")):
        return []
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    return [(unquote_plus(name), unquote_plus(value)) for name, _, value in pairs]
