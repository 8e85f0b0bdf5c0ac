"""The DNS names of ports."""

from kaon.errors import BadRequest
from kaon.store.transaction import Row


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


def assignment(port: Row, domain: str) -> list[Row]:
    entries = []
    for fixed_ip in port["fixed_ips"]:
        address = fixed_ip["ip_address"]
        name = port["dns_name"] or f"host-{address.replace('.', '-').replace(':', '-')}"
        hostname = host_name(name, domain)
        entries.append(
            {"ip_address": address, "hostname": hostname, "fqdn": f"{hostname}.{domain}"}
        )
    return entries
