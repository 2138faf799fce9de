"""Which buckets and keys an S3 request touches. No I/O."""

import re
from functools import lru_cache
from itertools import product, starmap
from urllib.parse import unquote, unquote_plus
from xml.etree import ElementTree

from broker.credentials.aws.endpoints import s3_bucket_in
from broker.credentials.aws.operations import Ambiguous, query_pairs
from broker.hosts import Origin
from broker.proxy.messages import Request

Place = tuple[str, str]  # bucket and key

DELETE_MANY = "s3:DeleteObjects"
_READ, _WRITE, _DELETE = "s3:GetObject", "s3:PutObject", "s3:DeleteObject"
_COPIES = ("s3:CopyObject", "s3:UploadPartCopy")
_RENAME = "s3:RenameObject"
WITH_SOURCE = (*_COPIES, _RENAME)
_ON_ITS_OWN_KEY = {
    "s3:SelectObjectContent": _READ,
    "s3:GetObjectTorrent": _READ,
    "s3:CopyObject": _WRITE,
    "s3:CompleteMultipartUpload": _WRITE,
    _RENAME: _WRITE,
}
# MinIO would drop a scheme, a host or a fragment, and copy what is left.
_READ_AS_A_URL = re.compile(r"//|(?!arn:aws)[^/]*:|.*#")


def is_control_request(host: str, target: bytes) -> bool:
    """S3 Control signs as S3 does, and is another service."""
    if s3_bucket_in(host) is None:
        return ".s3-control" in f".{host}"
    return host.startswith("s3express-control") and target.startswith(b"/v20180820/")


def locate(host: str, target: bytes, bound: tuple[Origin, ...]) -> Place:
    path = unquote(target.partition(b"?")[0][1:].decode(errors="replace"))
    if bucket := _bucket_in(host, bound):
        return bucket, path
    bucket, _, key = path.partition("/")
    if path and bucket in ("", ".", ".."):
        raise Ambiguous("s3", "its path does not start with a bucket")
    return bucket, key


@lru_cache(maxsize=256)
def _bucket_in(host: str, bound: tuple[Origin, ...]) -> str:
    """Under a bound `*.DOMAIN`, what the star stands for is the bucket."""
    if (bucket := s3_bucket_in(host)) is not None:
        return bucket
    patterns = [origin.host for origin in bound]
    domains = (one[1:] for one in patterns if one[0] == "*" and host.endswith(one[1:]))
    return "" if host in patterns else host.removesuffix(max(domains, key=len))


def places(host: str, target: bytes, bound: tuple[Origin, ...]) -> list[Place]:
    """The one that it names. Then another, if there is a plus, which S3 reads as a space."""
    found = [locate(host, target, bound)]
    if b"+" in target:
        found.append(locate(host, target.replace(b"+", b"%20"), bound))
    return found


def implied(
    operations: list[str], request: Request, places: list[Place], body: bytes
) -> list[tuple[str, str]]:
    """What else it amounts to, as operations on BUCKET/KEY, so that a rule on a key cannot be sidestepped.

    `operations` are the one that it names, then any that a server may take it for.
    """
    named, own = operations[0], list(starmap(resource, places))
    if named in _ON_ITS_OWN_KEY:
        operations = [*operations, _ON_ITS_OWN_KEY[named]]
    found = dict.fromkeys((*_on_other_keys(named, request, places[0][0], body), *product(operations, own)))
    for operation, path in list(found):
        if "//" in path:  # MinIO reads several slashes as one.
            found[operation, re.sub("//+", "/", path)] = None
    del found[named, own[0]]
    return list(found)


def resource(bucket: str, key: str) -> str:
    return f"{bucket}/{key}" if key else bucket


def _on_other_keys(operation: str, request: Request, bucket: str, body: bytes) -> list[tuple[str, str]]:
    if operation in _COPIES:
        sources = _given(request, "x-amz-copy-source")
        if any(map(_READ_AS_A_URL.match, sources)):
            raise Ambiguous("s3", "its copy source is not BUCKET/KEY, percent-encoded")
        return [(_READ, path) for path in _decoded(sources)]
    if operation == _RENAME:
        sources = _decoded(_given(request, "x-amz-rename-source"))
        keys = (key for source in sources for key in (source.removeprefix(f"{bucket}/"), source))
        return [(effect, f"{bucket}/{key}") for key in keys for effect in (_READ, _DELETE)]
    if operation == DELETE_MANY:
        return [(_DELETE, f"{bucket}/{key}") for key in _listed_keys(body)]
    return []


def _given(request: Request, header: str) -> list[str]:
    given = [
        value.decode(errors="replace") for name, value in request.headers if name.lower() == header.encode()
    ]
    given += [value for name, value in query_pairs(request.target) if name.lower() == header]
    return [source.strip() for source in given]


def _decoded(sources: list[str]) -> list[str]:
    paths = (source.partition("?")[0] for source in sources)
    return [decode(path).lstrip("/") for path in paths for decode in (unquote, unquote_plus)]


def _listed_keys(body: bytes) -> list[str]:
    try:
        # Without a document type there are no entities to expand. A NUL would mean UTF-16, which hides one.
        if b"<!DOCTYPE" not in body and b"\0" not in body:
            keys = ElementTree.fromstring(body).findall(".//{*}Key")
            if not any(map(len, keys)):
                return [key.text or "" for key in keys]
    except (ElementTree.ParseError, ValueError, LookupError):
        pass
    raise Ambiguous("s3", "its list of keys is not plain XML")
