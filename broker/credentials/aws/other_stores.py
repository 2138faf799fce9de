"""Where an S3-compatible store reads a request otherwise than S3 does. No I/O."""

import re
from urllib.parse import unquote_to_bytes

from broker.credentials.aws.hazards import Hazard
from broker.credentials.aws.operations import Ambiguous, Operation
from broker.proxy.messages import Request

# It is signed as S3 is, and a GET exports every user's secret key.
MINIO_ADMIN = Operation("minio:Admin", Hazard.CREDENTIAL)
# With these MinIO deletes a whole prefix, reads inside another object, or unpacks an archive.
_REACHING_OTHER_KEYS = frozenset(
    (b"x-minio-force-delete", b"x-minio-extract", b"x-amz-meta-snowball-auto-extract")
)
_KNOWN_EVERYWHERE = re.compile(
    r"s3:((Get|Put|Delete)(Object|Bucket)(Acl|Tagging|Policy|Versioning|Location)?|CreateBucket|CopyObject"
    r"|ListObject(s|sV2|Versions)|\w*(Multipart|Part)\w*)"
)
_ON_A_KEY = {b"GET": "s3:GetObject", b"PUT": "s3:PutObject", b"DELETE": "s3:DeleteObject"}
_ON_A_BUCKET = {b"GET": "s3:ListObjects", b"PUT": "s3:CreateBucket", b"DELETE": "s3:DeleteBucket"}


def is_minio_admin(request: Request) -> bool:
    return unquote_to_bytes(request.target).startswith(b"/minio/")


def refuse_extensions(request: Request) -> None:
    if found := _REACHING_OTHER_KEYS.intersection(request.fields):
        raise Ambiguous("s3", f"{min(found).decode()} reaches keys that it does not name")


def mistaken_for(operation: str, method: bytes, bucket: str, key: str) -> list[str]:
    """A store ignores a query that it does not know, so `DELETE /bucket?metrics` deletes the bucket."""
    plain = (_ON_A_KEY if key else _ON_A_BUCKET).get(method)
    return [plain] if plain and bucket and not _KNOWN_EVERYWHERE.fullmatch(operation) else []
