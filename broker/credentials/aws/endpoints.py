"""Which hosts are AWS's own service endpoints.

`*.amazonaws.com` is no trust boundary: anyone can run code behind an API Gateway or load balancer
name there, and would be sent the key id and the session token.
"""

import re
from functools import cache, lru_cache
from importlib.resources import files

from broker.binding import Binding
from broker.hosts import Origin

REGION = r"(?:[a-z]{2}|eusc)(?:-[a-z]+){1,2}-[0-9]{1,2}"
SUFFIX = (
    r"(?:amazonaws\.com(?:\.cn)?|api\.aws|api\.amazonwebservices\.(?:com\.cn|eu)|amazonaws\.eu|c2s\.ic\.gov"
    r"|api\.aws\.ic\.gov|sc2s\.sgov\.gov|api\.aws\.scloud|cloud\.adc-e\.uk|api\.cloud-aws\.adc-e\.uk"
    r"|csp\.hci\.ic\.gov|api\.aws\.hci\.ic\.gov)"
)
_HOST = re.compile(rf"([a-z0-9.-]+?)\.{SUFFIX}")
_REGION_LABEL = re.compile(rf"(?<![^.]){REGION}(?![^.])")
_ACCOUNT_LABEL = re.compile(r"^[0-9]{12}(?=\.)")
# A bucket's owner chooses its name, but AWS alone sees the requests.
_S3 = re.compile(
    rf"(?:([a-z0-9.-]+)\.)?(?:s3(?:-accelerate|-accesspoint|express-[a-z0-9-]+)?(?:-fips)?(?:\.dualstack)?"
    rf"(?:[.-]{REGION})?|accesspoint\.s3-global)\.{SUFFIX}"
)


def shape(host: str) -> str | None:
    """A host under one of AWS's suffixes, without that suffix, and with region and account made general."""
    match = _HOST.fullmatch(host)
    if not match:
        return None
    return _ACCOUNT_LABEL.sub("{account}", _REGION_LABEL.sub("{region}", match[1])).replace("-fips.", ".")


@cache
def _known_shapes() -> frozenset[str]:
    lines = files(__package__).joinpath("endpoints.txt").read_text().splitlines()
    return frozenset(line for line in lines if not line.startswith("#"))


@lru_cache(maxsize=256)
def s3_bucket_in(host: str) -> str | None:
    """None unless the host is S3's, and empty if it leaves the bucket to the path."""
    match = _S3.fullmatch(host)
    return (match[1] or "") if match else None


def region_in(host: str) -> str | None:
    """The last, since a bucket's name comes first and may look like one."""
    labels = _REGION_LABEL.findall(host.removeprefix(s3_bucket_in(host) or ""))
    return labels[-1] if labels else None


def is_service_endpoint(host: str) -> bool:
    return s3_bucket_in(host) is not None or shape(host) in _known_shapes()


def reaches(binding: Binding, origin: Origin) -> bool:
    """A binding that names no host is for AWS itself."""
    if binding.hosts:
        return binding.covers(origin)
    return (origin.scheme, origin.port) == ("https", 443) and is_service_endpoint(origin.host)
