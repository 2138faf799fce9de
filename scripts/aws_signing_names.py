"""Print broker/credentials/aws/signing_names.txt: the models behind each name that is not a model's own."""

from collections import defaultdict

from broker.credentials.aws.models import loader, signing_name


def models_by_signing_name():
    found, source = defaultdict(list), loader()
    for name in source.list_available_services("service-2"):
        found[signing_name(source.load_service_model(name, "service-2"))].append(name)
    # These two share a name and nothing else, so the broker tells them apart by host.
    del found["s3"]
    return {name: models for name, models in sorted(found.items()) if models != [name]}


if __name__ == "__main__":
    print("# Written by scripts/aws_signing_names.py from botocore's models (Apache-2.0).")
    for name, models in models_by_signing_name().items():
        print(name, *models)
