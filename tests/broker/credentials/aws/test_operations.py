"""botocore writes the requests, and fb must name them."""

import gzip
import os
from functools import cache

import pytest
from botocore.model import ServiceModel
from botocore.serialize import create_serializer
from botocore.utils import percent_encode_sequence

from broker.credentials.aws import s3
from broker.credentials.aws.hazards import Hazard
from broker.credentials.aws.models import installed, load, loader, model_names, models_signed_as, signing_name
from broker.credentials.aws.operations import Ambiguous, Service
from broker.hosts import parse_bound_host
from broker.proxy.messages import Request

SCALARS = {"string": "sample", "blob": b"x", "boolean": True, "timestamp": 0}


@cache
def service(name):
    return Service(name, models_signed_as(name))


def request_of(method, target, headers=()):
    request = Request()
    request.method, request.target = method.encode(), target.encode()
    request.headers = [(name.encode(), str(value).encode()) for name, value in dict(headers).items()]
    request.index_fields()
    return request


def decode(name, method, target, headers=(), body=b"", host="s3.amazonaws.com", by=None):
    request, by = request_of(method, target, headers), by or service(name)
    if name == "s3":
        return by.decode_s3(request, *s3.locate(host, request.target, ()))
    return by.decode(request, host, body)


def every_model():
    """With its signing name and its Service. Each is read once, and not kept."""
    listed = {one for names in model_names().values() for one in names}
    for name in sorted(model_names().keys() | (installed().keys() - listed)):
        models = models_signed_as(name)
        decoder = Service(name, models)
        for model in models:
            assert name in (signing_name(model), "s3control")
            yield name, model, decoder


def sample(shape, depth=0):
    """A value with the required members, and whatever a path needs."""
    if shape.type_name == "structure":
        wanted = shape.required_members if depth < 5 else ()
        return {name: sample(shape.members[name], depth + 1) for name in wanted}
    if shape.type_name == "list":
        return [sample(shape.member, depth + 1)]
    return {} if shape.type_name == "map" else SCALARS.get(shape.type_name, 1)


def requests_for(model):
    described = ServiceModel(model)
    for protocol in model["metadata"].get("protocols", [described.protocol]):
        serializer = create_serializer(protocol, include_validation=False)
        for name in described.operation_names:
            operation = described.operation_model(name)
            if operation.has_event_stream_input:
                continue  # botocore cannot send these.
            wire = serializer.serialize_to_request(
                sample(operation.input_shape) if operation.input_shape else {}, operation
            )
            target, body = wire["url_path"], wire["body"]
            if query := percent_encode_sequence(wire["query_string"] or {}):
                target += ("&" if "?" in target else "?") + query
            body = percent_encode_sequence(body) if isinstance(body, dict) else body
            yield (
                name,
                (
                    wire["method"],
                    target,
                    wire["headers"],
                    body.encode() if isinstance(body, str) else bytes(body),
                ),
            )


def test_every_operation_of_every_service():
    right, refused, renamed = 0, [], set()
    left = len(loader().list_available_services("service-2"))
    for name, model, decoder in every_model():
        left -= 1
        host = f"{model['metadata']['endpointPrefix']}.us-east-1.amazonaws.com"
        for operation, parts in requests_for(model):
            try:
                decoded = decode(name, *parts, host=host, by=decoder)
            except Ambiguous:
                refused.append(f"{name}:{operation}")
                continue
            if (
                decoded.name.partition(":")[2].lower() == operation.lower()
                and decoded.hazard is not Hazard.UNKNOWN
            ):
                right += 1
            else:
                renamed.add((f"{name}:{operation}", decoded.name))
    print(right, "right; refused:", refused)
    assert left == 0
    assert right / (right + len(refused) + len(renamed)) > 0.998
    # Each is another name for the same request, or is left to a person.
    assert renamed == {
        ("s3:GetBucketLifecycle", "s3:GetBucketLifecycleConfiguration"),
        ("s3:PutBucketLifecycle", "s3:PutBucketLifecycleConfiguration"),
        ("s3:GetBucketNotification", "s3:GetBucketNotificationConfiguration"),
        ("s3:PutBucketNotification", "s3:PutBucketNotificationConfiguration"),
        ("s3:ListDirectoryBuckets", "s3:ListBuckets"),
        ("s3:WriteGetObjectResponse", "s3:Unknown"),
    }


JSON = {"Content-Type": "application/x-amz-json-1.0"}


@pytest.mark.parametrize(
    "parts",
    [
        ("sts", "POST", "/?Action=GetCallerIdentity", {}, b"Action=GetSessionToken"),
        ("iam", "POST", "/", {}, b"Action=ListUsers;%41ction=CreateAccess%4Bey"),
        ("iam", "POST", "/", JSON | {"X-Amz-Target": "IAM.ListUsers"}, b"Action=CreateAccessKey"),
        ("iam", "POST", "/?Action=ListUsers", JSON, b"Action=CreateAccessKey"),
        ("iam", "POST", "/", {}, b"Action=CreateAccessKey%00"),
        ("iam", "POST", "/?Action=ListUsers", {"Content-Encoding": "br"}, b"opaque"),
        (
            "iam",
            "POST",
            "/",
            {"Content-Encoding": "gzip"},
            gzip.compress(b"Action=ListUsers") + gzip.compress(b"&"),
        ),
        ("sqs", "POST", "/?Action=DeleteQueue", JSON | {"X-Amz-Target": "AmazonSQS.ListQueues"}, b"{}"),
        ("sqs", "POST", "/", JSON | {"X-Amz-Target": "AmazonSQS.DeleteQueue,AmazonSQS.ListQueues"}, b"{}"),
        ("lambda", "GET", "/2015-03-31/functions/f", {"X-HTTP-Method-Override": "DELETE"}),
        ("lambda", "GET", "/2015-03-31/functions/%2E%2E/policy"),
        ("sts", "DELETE", "/?Action=GetCallerIdentity"),
        ("sts", "POST", "/bucket?delete&Action=GetCallerIdentity"),
        ("sqs", "PUT", "/123/key", JSON | {"X-Amz-Target": "AmazonSQS.ListQueues"}, b"{}"),
        ("s3", "PUT", "/b/k?acl&tagging"),
        ("s3", "PUT", "/b/k?tagging", {"x-amz-copy-source": "a/b"}),
        ("s3", "GET", "/b/k?session"),
        ("s3", "GET", "//b/k"),
    ],
)
def test_a_request_with_two_readings_is_refused(parts):
    with pytest.raises(Ambiguous):
        decode(*parts)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("iam:CreateAccessKey", ("iam", "POST", "/", {}, b"%61ction=createaccess%4Bey")),
        (
            "cloudwatch:PutMetricData",
            ("monitoring", "POST", "/", {"Content-Encoding": "gzip"}, gzip.compress(b"Action=PutMetricData")),
        ),
        (
            "sqs:SendMessage",
            ("sqs", "POST", "/", JSON | {"X-Amz-Target": "AmazonSQS.SendMessage"}, b'{"a":"&Action=X"}'),
        ),
        ("sqs:DeleteQueue", ("sqs", "POST", "/123/queue", {}, b"Action=DeleteQueue")),
        ("lambda:GetPolicy", ("lambda", "GET", "/2015-03-31//functions/f/%70olicy/")),
        ("s3:CopyObject", ("s3", "PUT", "/b/k?X-Amz-Copy-Source=a/b")),
        ("s3:CreateSession", ("s3", "GET", "/b/?%73ession=")),
        ("s3:GetObject", ("s3", "GET", "/b//?x-id=DeleteObject")),
        ("nonesuch:Unknown", ("nonesuch", "GET", "/")),
    ],
)
def test_other_spellings(name, parts):
    assert decode(*parts).name == name


@pytest.mark.parametrize(
    ("host", "found"),
    [
        ("s3.eu-west-1.amazonaws.com", ("a", "b c")),
        ("my.s3.logs.s3.dualstack.cn-north-1.amazonaws.com.cn", ("my.s3.logs", "a/b c")),
        ("d--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com", ("d--usw2-az1--x-s3", "a/b c")),
        ("store.example", ("a", "b c")),
        ("logs.store.example", ("logs", "a/b c")),
    ],
)
def test_the_bucket_is_in_the_host_or_the_path(host, found):
    bound = tuple(map(parse_bound_host, ["store.example", "*.store.example"]))
    assert s3.locate(host, b"/a/b%20c?acl", bound) == found


@pytest.mark.parametrize(
    ("hazard", "names"),
    [
        (
            Hazard.READ,
            "rds:DescribeDBInstances ec2:DescribeInstances sts:GetCallerIdentity dynamodb:Query",
        ),
        (Hazard.WRITE, "sqs:ReceiveMessage lambda:Invoke ec2:RunInstances dynamodb:ExecuteStatement"),
        (Hazard.WRITE, "ivs:StartViewerSessionRevocation states:GetActivityTask timestream:Query"),
        (Hazard.STORED_SECRET, "ec2:DescribeVpnConnections glue:GetConnection ivs:GetStreamKey"),
        (Hazard.CREDENTIAL, "ssm:CreateActivation iam:CreateVirtualMFADevice datazone:GetIamPortalLoginUrl"),
        (Hazard.CREDENTIAL, "codebuild:StartSandboxConnection sagemaker:StartSession"),
        (Hazard.CAPTURED_KEY, "sts:AssumeRole sts:AssumeRoot sts:GetFederationToken s3:CreateSession"),
        (Hazard.STORED_SECRET, "secretsmanager:BatchGetSecretValue ssm:GetParametersByPath kms:Decrypt"),
        (
            Hazard.CREDENTIAL,
            "iam:CreateAccessKey iam:ResetServiceSpecificCredential sts:GetWebIdentityToken"
            " s3control:GetDataAccess "
            "ecr:GetAuthorizationToken codeartifact:GetAuthorizationToken ec2:CreateKeyPair ssm:StartSession "
            "codepipeline:PollForJobs datazone:GetEnvironmentCredentials redshift:GetClusterCredentials "
            "cognito-idp:DescribeUserPoolClient iot:CreateKeysAndCertificate lightsail:GetBucketAccessKeys",
        ),
    ],
)
def test_hazards(hazard, names):
    for name in names.split():
        signed_as, operation = name.split(":")
        assert service(signed_as)._only({operation}).hazard is hazard, name


def test_a_plus_in_a_key_or_a_copy_source_is_also_read_as_a_space():
    request = request_of("PUT", "/b/c%2B+d", {"x-amz-copy-source": "b/e+f"})
    implied = s3.implied(["s3:CopyObject"], request, s3.places("s3.amazonaws.com", request.target, ()), b"")
    assert {("s3:PutObject", "b/c+ d"), ("s3:GetObject", "b/e f"), ("s3:GetObject", "b/e+f")} < set(implied)


def test_models_in_the_users_home_are_not_read():
    assert not any(path.startswith(os.path.expanduser("~/.aws")) for path in loader().search_paths)


def test_no_operation_whose_answer_holds_an_aws_key_passes_for_a_read_or_a_write():
    """By botocore's own walk of the shapes, in the services that are known to return keys."""

    def holds_key(shape, depth):
        members = getattr(shape, "members", {}) if depth else {}
        return any(
            name.lower() == "secretaccesskey" or holds_key(one, depth - 1) for name, one in members.items()
        )

    names = "sts iam s3 ssm eks-auth lakeformation codepipeline datazone deadline gamelift lightsail"
    found = 0
    for name in names.split():
        model = ServiceModel(load(name))
        for operation in model.operation_names:
            if holds_key(model.operation_model(operation).output_shape, 4):
                hazard = service(model.signing_name)._only({operation}).hazard
                assert hazard in (Hazard.CREDENTIAL, Hazard.CAPTURED_KEY), operation
                found += 1
    assert found > 25
