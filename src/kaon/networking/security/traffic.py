"""The fields that say what traffic a rule lets through, shared by rules and their templates."""

from typing import Any

from kaon.errors import BadRequest
from kaon.networking import spans
from kaon.rest import values
from kaon.rest.policy import ANYONE
from kaon.rest.resource import REQUIRED, Field
from kaon.store.transaction import Row

# IANA's numbers for the names that Neutron knows.
PROTOCOLS = {
    "ip": 0, "hopopt": 0, "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "egp": 8, "udp": 17,
    "dccp": 33, "ipv6-encap": 41, "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47,
    "esp": 50, "ah": 51, "ipv6-icmp": 58, "icmpv6": 58, "ipv6-nonxt": 59, "ipv6-opts": 60,
    "ospf": 89, "vrrp": 112, "pgm": 113, "sctp": 132, "udplite": 136,
}  # fmt: skip
ICMP = (1, 58)
# OVN can match the ports of these alone.
WITH_PORTS = {6: "tcp", 17: "udp", 132: "sctp"}
_IPV6_ONLY = (41, 43, 44, 58, 59, 60)
_REMOTES = ("remote_ip_prefix", "remote_group_id", "remote_address_group_id")


def protocol_number(rule: Row) -> int | None:
    """None stands for every protocol, and so does 0, as in iptables."""
    protocol = rule["protocol"] or "0"
    return (PROTOCOLS[protocol] if protocol in PROTOCOLS else int(protocol)) or None


def _protocol(value: Any) -> str | None:
    name = str(value).lower()
    if name in PROTOCOLS or name == "any":
        return None if name == "any" else name
    try:
        return str(values.integer(0, 255)(value))
    except ValueError:
        raise ValueError(
            f"{values.quote(value)} is neither 0 to 255 nor one of {', '.join(PROTOCOLS)}"
        ) from None


def settle(rule: Row) -> None:
    """Check a rule, bring it to Neutron's canonical form, and give it its signature."""
    if rule["ethertype"] == "IPv6":
        aliases = {"icmp": "ipv6-icmp", "icmpv6": "ipv6-icmp", "1": "58"}
        rule["protocol"] = aliases.get(rule["protocol"], rule["protocol"])
    elif protocol_number(rule) in _IPV6_ONLY:
        message = f"Protocol {rule['protocol']} needs the ethertype IPv6."
        raise BadRequest(message, "SecurityGroupEthertypeConflictWithProtocol")
    _check_ports(rule)
    if (rule["port_range_min"], rule["port_range_max"]) == (1, 65535):
        rule.update(port_range_min=None, port_range_max=None)
    if sum(bool(rule[name]) for name in _REMOTES) > 1:
        message = f"Only one of {', '.join(_REMOTES)} may be given."
        raise BadRequest(message, "SecurityGroupMultipleRemoteEntites")
    prefix = rule["remote_ip_prefix"]
    if prefix and f"IPv{spans.version(prefix)}" != rule["ethertype"]:
        raise BadRequest(
            f"Conflicting value ethertype {rule['ethertype']} for CIDR {prefix}.",
            "SecurityGroupRuleParameterConflict",
        )
    rule["normalized_cidr"] = cidr = prefix and values.cidr(prefix)
    remote = None if cidr and cidr.endswith("/0") else cidr
    remote = remote or rule["remote_group_id"] or rule["remote_address_group_id"]
    ports = rule["port_range_min"], rule["port_range_max"]
    parts = rule["direction"], rule["ethertype"], protocol_number(rule), *ports, remote
    rule["signature"] = " ".join("*" if part is None else str(part) for part in parts)


def _check_ports(rule: Row) -> None:
    low, high, number = rule["port_range_min"], rule["port_range_max"], protocol_number(rule)
    if low is None and high is None:
        return
    if number is None:
        message = "Must also specify protocol if port range is given."
        raise BadRequest(message, "SecurityGroupProtocolRequiredWithPorts")
    if number in ICMP:
        for part, value in ("type", low), ("code", high):
            if (value or 0) > 255:
                message = f"Invalid value for ICMP {part}: {value} is not 0 to 255."
                raise BadRequest(message, "SecurityGroupInvalidIcmpValue")
        if low is None:
            message = "An ICMP code is given, but ICMP type (port-range-min) is missing."
            raise BadRequest(message, "SecurityGroupMissingIcmpType")
    elif number not in WITH_PORTS:
        raise BadRequest(
            f"Protocol {rule['protocol']} takes no port range: only TCP, UDP and SCTP do.",
            "SecurityGroupInvalidProtocolForPort",
        )
    elif 0 in (low, high):
        raise BadRequest("Invalid value for port 0.", "SecurityGroupInvalidPortValue")
    elif low is None or high is None or low > high:
        raise BadRequest(
            "Give both ends of a port range; port_range_min must be <= port_range_max.",
            "SecurityGroupInvalidPortRange",
        )


def _optional(name: str, about: str, parse: values.Parser) -> Field:
    return Field(name, about, values.optional(parse), create=ANYONE, default=None)


def _port(value: Any) -> int:
    try:
        return values.integer(0, 65535)(value)
    except ValueError:
        raise ValueError(f"Invalid value for port {values.quote(value)}: not 0 to 65535") from None


def fields(remote_group: values.Parser) -> list[Field]:
    return [
        Field(
            "direction",
            "ingress or egress, as the port sees it.",
            values.one_of("ingress", "egress"),
            create=ANYONE,
            default=REQUIRED,
        ),
        Field(
            "ethertype",
            "IPv4 or IPv6.",
            values.one_of("IPv4", "IPv6"),
            create=ANYONE,
            default="IPv4",
        ),
        _optional("protocol", "A name or number; null for all.", _protocol),
        _optional("port_range_min", "The first port, or the ICMP type.", _port),
        _optional("port_range_max", "The last port, or the ICMP code.", _port),
        _optional("remote_ip_prefix", "The other end, as a CIDR.", values.interface),
        _optional("remote_group_id", "The other end, as a group's fixed IPs.", remote_group),
        _optional("remote_address_group_id", "The other end, as an address group.", values.uuid),
    ]
