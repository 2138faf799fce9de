"""The few `aws s3` commands that the tests use, done with boto3."""

import sys
from pathlib import Path

import boto3

s3 = boto3.client("s3")
match sys.argv[1:]:
    case ["s3", "ls"]:
        print(*(bucket["Name"] for bucket in s3.list_buckets()["Buckets"]))
    case ["s3", "sync", source, folder] if source.startswith("s3://"):
        bucket, prefix = source.removeprefix("s3://").split("/", 1)
        Path(folder).mkdir()
        for entry in s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
            s3.download_file(bucket, entry["Key"], Path(folder, entry["Key"].removeprefix(prefix)))
    case ["s3", "sync", folder, target]:
        bucket, prefix = target.removeprefix("s3://").split("/", 1)
        for path in Path(folder).iterdir():
            s3.upload_file(path, bucket, prefix + path.name)
    case unknown:
        sys.exit(f"unknown command: {unknown}")
