"""A draft IAM policy, from the audit records of the calls that a secret made."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

EVENTS = ("request", "presign")
UNSURE = "UnsureOfTheseActions"

Record = Mapping[str, Any]

# Each IAM action, with the operations of other names that it allows.
_ALLOWS = {
    "s3:GetObject": "HeadObject SelectObjectContent GetObjectAttributes",
    "s3:PutObject": "CopyObject CreateMultipartUpload UploadPart UploadPartCopy CompleteMultipartUpload",
    "s3:DeleteObject": "DeleteObjects",
    "s3:ListAllMyBuckets": "ListBuckets",
    "s3:ListBucket": "ListObjects ListObjectsV2 HeadBucket",
    "s3:ListBucketVersions": "ListObjectVersions",
    "s3:ListBucketMultipartUploads": "ListMultipartUploads",
    "s3:ListMultipartUploadParts": "ListParts",
    "s3:GetEncryptionConfiguration": "GetBucketEncryption",
    "s3:PutEncryptionConfiguration": "PutBucketEncryption DeleteBucketEncryption",
    "s3:GetLifecycleConfiguration": "GetBucketLifecycleConfiguration",
    "s3:PutLifecycleConfiguration": "PutBucketLifecycleConfiguration DeleteBucketLifecycle",
    "s3:GetBucketPublicAccessBlock": "GetPublicAccessBlock",
    "s3:PutBucketPublicAccessBlock": "PutPublicAccessBlock DeletePublicAccessBlock",
    "lambda:InvokeFunction": "Invoke InvokeWithResponseStream",
    "bedrock:InvokeModel": "Converse",
    "bedrock:InvokeModelWithResponseStream": "ConverseStream",
    "sqs:SendMessage": "SendMessageBatch",
    "sqs:DeleteMessage": "DeleteMessageBatch",
    "sqs:ChangeMessageVisibility": "ChangeMessageVisibilityBatch",
    "sns:Publish": "PublishBatch",
    "codecommit:GitPull": "GitPull",
    "codecommit:GitPush": "GitPush",
}
_ACTION_OF = {
    f"{action.partition(':')[0]}:{name}": action
    for action, names in _ALLOWS.items()
    for name in names.split()
}
_BUCKET = re.compile(r"[A-Za-z0-9._-]+")  # Not a wildcard, nor an ARN.
_PARTITIONS = {"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc"}


def draft(records: Iterable[Record], secret: str, profile: str | None) -> dict[str, Any]:
    every_call = (
        record
        for record in records
        if secret in record.get("secrets", ())
        and "operation" in record
        and record.get("decision") == "allow"
        and record.get("key") != "none"
        and profile in (None, record.get("profile"))
    )
    tried: set[str] = set()
    used: dict[object, Record] = {}  # One of each kind, since a log may hold millions.
    count = 0
    for record in every_call:
        tried.add(record["operation"])
        if _went_through(record):
            used[*_needs(record), record.get("profile"), record.get("key")] = record
            count += 1
    return _describe(list(used.values()), tried) | {"calls": count}


def _describe(used: list[Record], tried: set[str]) -> dict[str, Any]:
    grouped: defaultdict[tuple[bool, str], set[str]] = defaultdict(set)
    unsure = set()
    for record in used:
        for operation, resource in _needs(record):
            action = _ACTION_OF.get(operation, operation)
            is_unsure = operation not in _ACTION_OF and operation not in _named_alike()
            grouped[is_unsure, resource].add(action)
            unsure |= {operation} if is_unsure else set()
    statements = [
        {
            "Sid": f"{UNSURE if is_unsure else 'Used'}{number}",
            "Effect": "Allow",
            "Action": sorted(actions),
            "Resource": resource,
        }
        for number, ((is_unsure, resource), actions) in enumerate(sorted(grouped.items()), 1)
    ]
    return {
        "policy": {"Version": "2012-10-17", "Statement": statements},
        "unsure": sorted(unsure),
        "failed": sorted(tried - {one["operation"] for one in used}),
        "profiles": sorted({record["profile"] for record in used if "profile" in record}),
        "with_captured_keys": sorted({one["operation"] for one in used if one.get("key") == "captured"}),
    }


def _went_through(record: Record) -> bool:
    """Some services deny with 400, so only "not found" counts among the errors."""
    status = record.get("status", 500)
    return bool(record["event"] == "presign" or status < 400 or status == 404)


def _needs(record: Record) -> Iterator[tuple[str, str]]:
    operation, region = record["operation"], record.get("region", "")
    resource = record.get("resource", "")
    yield operation, _arn(f"{resource}/*" if operation == "s3:DeleteObjects" else resource, region)
    # A source that is not a plain bucket is left out, since `*` would allow reading every bucket.
    if (source := _arn(record.get("source", ""), region)) != "*":
        yield "s3:GetObject", source


def _arn(resource: str, region: str) -> str:
    bucket, _, key = resource.partition("/")
    if not _BUCKET.fullmatch(bucket):
        return "*"
    partition = next((name for start, name in _PARTITIONS.items() if region.startswith(start)), "aws")
    return f"arn:{partition}:s3:::{bucket}{'/*' if key else ''}"


@cache
def _named_alike() -> frozenset[str]:
    lines = files(__package__).joinpath("iam_actions.txt").read_text().splitlines()[1:]
    return frozenset(f"{service}:{name}" for service, *names in map(str.split, lines) for name in names)
