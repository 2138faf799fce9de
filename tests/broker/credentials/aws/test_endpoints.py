import botocore.session
import pytest
from botocore.endpoint_provider import EndpointProvider
from botocore.exceptions import EndpointResolutionError

from broker.credentials.aws.endpoints import is_service_endpoint

REGIONS = ("us-east-1", "ap-southeast-7", "us-gov-west-1", "cn-north-1", "eusc-de-east-1", "us-isob-east-1")
VARIANTS = ({}, {"UseFIPS": True}, {"UseDualStack": True}, {"UseFIPS": True, "UseDualStack": True})


def resolved_hosts():
    loader = botocore.session.get_session().get_component("data_loader")
    partitions = loader.load_data("partitions")
    outputs = [partition["outputs"] for partition in partitions["partitions"]]
    domains = tuple(f".{found[name]}" for found in outputs for name in ("dnsSuffix", "dualStackDnsSuffix"))
    for service in loader.list_available_services("endpoint-rule-set-1"):
        provider = EndpointProvider(loader.load_service_model(service, "endpoint-rule-set-1"), partitions)
        for parameters in ({"Region": region} | variant for region in REGIONS for variant in VARIANTS):
            try:
                host = provider.resolve_endpoint(**parameters).url.split("/")[2]
            except EndpointResolutionError:
                continue  # The service has no such endpoint.
            # Console sign-in, Kiro and one local service lie outside these domains, and need --host.
            if host.endswith(domains):
                yield host


def test_every_endpoint_that_botocore_resolves_in_awss_domains_is_one():
    hosts = set(resolved_hosts())
    assert len(hosts) > 5000
    unknown = sorted(host for host in hosts if not is_service_endpoint(host))
    assert not unknown, f"scripts/aws_endpoints.py writes the table afresh; it lacks {unknown}"


@pytest.mark.parametrize(
    "host",
    [
        "photos.s3.amazonaws.com",
        "my.dotted.bucket.s3.dualstack.eu-west-1.amazonaws.com",
        "photos.s3-us-west-2.amazonaws.com",
        "photos.s3-accelerate.amazonaws.com",
        "point-123456789012.s3-accesspoint.us-east-1.amazonaws.com",
        "123456789012.s3-control.us-east-1.amazonaws.com",
        "123456789012.ddb.us-east-1.amazonaws.com",
        "123456789012.data-kinesis.us-east-1.amazonaws.com",
        "123456789012.cloudfront-kvs.global.api.aws",
        "api.ecr.us-east-1.amazonaws.com",
        "sync-states.us-east-1.amazonaws.com",
        "queue.amazonaws.com",
        "eu-west-1.queue.amazonaws.com",
    ],
)
def test_endpoints_that_depend_on_the_call(host):
    assert is_service_endpoint(host)


@pytest.mark.parametrize(
    "pattern",
    [
        "*.execute-api.us-east-1.amazonaws.com",
        "*.lambda-url.us-east-1.on.aws",
        "*.cloudfront.net",
        "*.us-east-1.awsapprunner.com",
        "*.amplifyapp.com",
        "*.eu-west-1.compute.amazonaws.com",
        "*.compute-1.amazonaws.com",
        "*.us-east-1.elb.amazonaws.com",
        "*.elb.us-east-1.amazonaws.com",
        "*.us-east-1.elasticbeanstalk.com",
        "*.awsglobalaccelerator.com",
        "*.s3-website-us-east-1.amazonaws.com",
        "*.s3-website.eu-west-1.amazonaws.com",
        "*.s3-object-lambda.us-east-1.amazonaws.com",
        "*.us-east-1.rds.amazonaws.com",
        "*.us-east-1.airflow.amazonaws.com",
        "*.notebook.us-east-1.sagemaker.aws",
        "*.auth.us-east-1.amazoncognito.com",
        "*.us-east-1.es.amazonaws.com",
        "*.us-east-1.aoss.amazonaws.com",
        "*.appsync-api.us-east-1.amazonaws.com",
        "*.us-east-1.eks.amazonaws.com",
        "*.us-east-1.vpce.amazonaws.com",
        "*.execute-api.cn-north-1.amazonaws.com.cn",
    ],
)
def test_names_that_a_customer_owns_are_not(pattern):
    for chosen in ("a1b2c3", "sts", "s3", "photos.s3", "123456789012", "us-east-1"):
        assert not is_service_endpoint(pattern.replace("*", chosen))


@pytest.mark.parametrize(
    "host",
    [
        "amazonaws.com",
        "sts.amazonaws.com.example.com",
        "s3.amazonaws.com.example.com",
        "s3.notamazonaws.com",
        "sts-amazonaws.com",
        "nots3.amazonaws.com",
        "sts.{region}.amazonaws.com",
    ],
)
def test_lookalikes_are_not(host):
    assert not is_service_endpoint(host)
