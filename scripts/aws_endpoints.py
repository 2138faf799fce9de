"""Print broker/credentials/aws/endpoints.txt from the installed botocore's models."""

import json
import re

from botocore.loaders import Loader

from broker.credentials.aws.endpoints import shape

SAMPLES = {
    "{Region}": "us-east-1",
    "{PartitionResult#implicitGlobalRegion}": "us-east-1",
    "{PartitionResult#dnsSuffix}": "amazonaws.com",
    "{PartitionResult#dualStackDnsSuffix}": "api.aws",
    "{AccountId}": "123456789012",
}


def fill(template):
    return re.sub(r"\{[^}]*\}", lambda name: SAMPLES.get(name[0], name[0]), template)


def shapes():
    loader = Loader()
    for service in loader.list_available_services("endpoint-rule-set-1"):
        rules = json.dumps(loader.load_service_model(service, "endpoint-rule-set-1"))
        operations = loader.load_service_model(service, "service-2")["operations"].values()
        prefixes = {"", *(operation.get("endpoint", {}).get("hostPrefix", "") for operation in operations)}
        for template in set(re.findall(r'"url": "https://([^"/]+)', rules)):
            hosts = (fill(prefix + template) for prefix in prefixes)
            # A host with any other variable in it is named by a customer.
            yield from filter(None, (shape(host) for host in hosts if "{" not in host))


if __name__ == "__main__":
    print("# Written by scripts/aws_endpoints.py from botocore's endpoint rules (Apache-2.0).")
    print(*sorted(set(shapes())), sep="\n")
