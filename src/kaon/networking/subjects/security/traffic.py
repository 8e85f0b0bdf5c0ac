"""Checks what a rule, or a template of one, lets through."""

from typing import TypeVar

from kaon.errors import BadRequest
from kaon.networking.model import spans
from kaon.networking.model.security import ICMP, WITH_PORTS, SecurityGroupRule, Traffic
from kaon.store.tables import replace

T = TypeVar("T", bound=Traffic)

_IPV6_ONLY = (41, 43, 44, 58, 59, 60)
_IN_IPV6 = {"icmp": "ipv6-icmp", "icmpv6": "ipv6-icmp", "1": "58"}


def checked(rule: T) -> T:
    """In Neutron's canonical form, and with its signature."""
    if rule.ethertype == "IPv6":
        rule = replace(rule, protocol=_IN_IPV6.get(rule.protocol or "", rule.protocol))
    elif rule.protocol_number in _IPV6_ONLY:
        message = f"Protocol {rule.protocol} needs the ethertype IPv6."
        raise BadRequest(message, "SecurityGroupEthertypeConflictWithProtocol")
    _check_ports(rule)
    _check_remote(rule)
    if (rule.port_range_min, rule.port_range_max) == (1, 65535):
        rule = replace(rule, port_range_min=None, port_range_max=None)
    return replace(rule, signature=signature(rule))


def checked_rule(rule: SecurityGroupRule) -> SecurityGroupRule:
    return replace(checked(rule), normalized_cidr=rule.remote_cidr)


def signature(rule: Traffic) -> str:
    cidr = rule.remote_cidr
    remote = None if cidr and cidr.endswith("/0") else cidr
    remote = remote or rule.remote_group_id or rule.remote_address_group_id
    ports = rule.port_range_min, rule.port_range_max
    parts = rule.direction, rule.ethertype, rule.protocol_number, *ports, remote
    return " ".join("*" if part is None else str(part) for part in parts)


def _check_remote(rule: Traffic) -> None:
    prefix = rule.remote_ip_prefix
    if sum(map(bool, (prefix, rule.remote_group_id, rule.remote_address_group_id))) > 1:
        raise BadRequest(
            "Only one of remote_ip_prefix, remote_group_id, remote_address_group_id may be given.",
            "SecurityGroupMultipleRemoteEntites",
        )
    if prefix and f"IPv{spans.version(prefix)}" != rule.ethertype:
        message = f"Conflicting value ethertype {rule.ethertype} for CIDR {prefix}."
        raise BadRequest(message, "SecurityGroupRuleParameterConflict")


def _check_ports(rule: Traffic) -> None:
    low, high, number = rule.port_range_min, rule.port_range_max, rule.protocol_number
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
            f"Protocol {rule.protocol} takes no port range: only TCP, UDP and SCTP do.",
            "SecurityGroupInvalidProtocolForPort",
        )
    elif 0 in (low, high):
        raise BadRequest("Invalid value for port 0.", "SecurityGroupInvalidPortValue")
    elif low is None or high is None or low > high:
        raise BadRequest(
            "Give both ends of a port range; port_range_min must be <= port_range_max.",
            "SecurityGroupInvalidPortRange",
        )
