"""Which buckets and keys an S3 request touches. No I/O."""

from collections.abc import Iterable
from urllib.parse import unquote
from xml.etree import ElementTree

from broker.credentials.aws.endpoints import s3_bucket_in
from broker.credentials.aws.operations import Ambiguous, query_pairs
from broker.hosts import Origin
from broker.proxy.messages import Request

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


def is_control_request(host: str, target: bytes) -> bool:
    """S3 Control signs as S3 does, and is another service."""
    if s3_bucket_in(host) is None:
        return ".s3-control" in f".{host}"
    return host.startswith("s3express-control") and target.startswith(b"/v20180820/")


def locate(host: str, target: bytes, bound: Iterable[Origin]) -> tuple[str, str]:
    """The bucket and key. Under a bound `*.DOMAIN`, what the star stands for is the bucket."""
    bucket = s3_bucket_in(host)
    if bucket is None:
        patterns = [origin.host for origin in bound]
        domains = (one[1:] for one in patterns if one[0] == "*" and host.endswith(one[1:]))
        bucket = "" if host in patterns else host.removesuffix(max(domains, key=len))
    path = unquote(target.partition(b"?")[0][1:].decode(errors="replace"))
    if bucket:
        return bucket, path
    bucket, _, key = path.partition("/")
    if path and bucket in ("", ".", ".."):
        raise Ambiguous("s3", "its path does not start with a bucket")
    return bucket, key


def implied(operation: str, request: Request, bucket: str, key: str, body: bytes) -> list[tuple[str, str]]:
    """What else it amounts to, as operations on BUCKET/KEY, so that a rule on a key cannot be sidestepped."""
    own = [(_ON_ITS_OWN_KEY[operation], f"{bucket}/{key}")] if operation in _ON_ITS_OWN_KEY else []
    return _on_other_keys(operation, request, bucket, body) + own


def _on_other_keys(operation: str, request: Request, bucket: str, body: bytes) -> list[tuple[str, str]]:
    if operation in _COPIES:
        return [(_READ, source) for source in _sources(request, "x-amz-copy-source")]
    if operation == _RENAME:
        sources = _sources(request, "x-amz-rename-source")
        paths = (f"{bucket}/{source.removeprefix(f'{bucket}/')}" for source in sources)
        return [(effect, path) for path in paths for effect in (_READ, _DELETE)]
    if operation == DELETE_MANY:
        return [(_DELETE, f"{bucket}/{key}") for key in _listed_keys(body)]
    return []


def _sources(request: Request, header: str) -> list[str]:
    given = [
        value.decode(errors="replace") for name, value in request.headers if name.lower() == header.encode()
    ]
    given += [value for name, value in query_pairs(request.target) if name.lower() == header]
    return [unquote(source.strip().partition("?")[0]).lstrip("/") for source in given]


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
