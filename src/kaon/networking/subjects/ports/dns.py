"""The DNS names of ports."""

from kaon.errors import BadRequest


def check_name(name: str, domain: str) -> None:
    if name.endswith(".") and not name.endswith(f".{domain}"):
        raise BadRequest(
            f"Invalid input for dns_name. Reason: {name} is fully qualified, so it must end in"
            f" the cloud's domain, {domain}"
        )
    if len(f"{host_name(name, domain)}.{domain}") > 255:
        raise BadRequest(f"Invalid input for dns_name. Reason: with {domain} it is too long.")


def host_name(name: str, domain: str) -> str:
    return name.removesuffix(f".{domain}")
