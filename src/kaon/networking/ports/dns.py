"""The DNS names of ports."""

from sqlalchemy import String, case, func

from kaon.errors import BadRequest
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.rest.resource import CLOUD_DNS_DOMAIN

# What `host_name` does. The slash, which no name has, anchors the domain at the end.
_OWN = func.rtrim(func.replace(ports.c.dns_name + "/", "." + CLOUD_DNS_DOMAIN + "/", ""), "/")
_DASHED = func.replace(func.replace(fixed_ips.c.ip_address, ".", "-"), ":", "-", type_=String)
_HOST_NAME = case((ports.c.dns_name == "", "host-" + _DASHED), else_=_OWN)

# For each of a port's addresses.
ASSIGNMENT = {
    "ip_address": fixed_ips.c.ip_address,
    "hostname": _HOST_NAME,
    "fqdn": _HOST_NAME.concat(".").concat(CLOUD_DNS_DOMAIN),
}


def check_name(name: str, domain: str) -> None:
    if name.endswith(".") and not name.endswith(f".{domain}"):
        raise BadRequest(
            f"Invalid input for dns_name. Reason: {name} is fully qualified, so it must end in"
            f" the cloud's domain, {domain}"
        )
    if len(_qualified(name, domain)) > 255:
        raise BadRequest(f"Invalid input for dns_name. Reason: with {domain} it is too long.")


def host_name(name: str, domain: str) -> str:
    return name.removesuffix(f".{domain}")


def _qualified(name: str, domain: str) -> str:
    return f"{host_name(name, domain)}.{domain}"
