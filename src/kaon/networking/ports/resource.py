"""Ports."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, func, or_

from kaon.networking.bandwidth import requests
from kaon.networking.networks.resource import NETWORKS, is_callers
from kaon.networking.ports import (
    bare_metal,
    binding,
    dhcp_catalog,
    dhcp_options,
    dns,
    filtering,
    policy,
    rules,
    search,
)
from kaon.networking.ports.tables import fixed_ips, port_groups, port_tags, ports
from kaon.networking.qos import attachment
from kaon.networking.trunks import members
from kaon.rest import standard, tags, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, SERVICE, Rule
from kaon.rest.resource import CALLER_PROJECT, REQUIRED, Field, Operation, Resource
from kaon.store.documents import EMPTY_LIST, NULL, json_list, json_object
from kaon.store.transaction import Row

MAX_FIXED_IPS = 256


def _of_addresses(members: Mapping[str, ColumnElement[Any]]) -> ColumnElement[Any]:
    return json_list(json_object(members), fixed_ips.c.port_id == ports.c.id, fixed_ips.c.position)


def _load_ignored_options(ctx: Context, rows: list[Row]) -> None:
    for port, translation in zip(rows, dhcp_options.of_ports(ctx.tx, rows), strict=True):
        port["extra_dhcp_opts_ignored"] = translation.ignored


def _load_switch_setup(ctx: Context, rows: list[Row]) -> None:
    for port, setup in zip(rows, bare_metal.switch_setups(ctx.tx, rows), strict=True):
        if setup:
            port["binding:vif_details"] |= {"switch_setup": setup}


def _load_request(ctx: Context, rows: list[Row]) -> None:
    for port, groups in zip(rows, requests.of_ports(ctx.tx, rows), strict=True):
        port["resource_request"] = requests.resource_request(groups)


def _settable(
    name: str, about: str, parse: values.Parser, who: Rule = ANYONE, **options: Any
) -> Field:
    return Field(name, about, parse, create=who, update=who, **options)


_GROUP_ID = port_groups.c.security_group_id
_NETWORK_POLICY = attachment.network_policy_field(ports.c.network_id)
_FIXED_IP = values.record({}, {"subnet_id": values.uuid, "ip_address": values.address})
FIXED_IPS = values.list_of(_FIXED_IP, MAX_FIXED_IPS, unique=False)

PORTS = Resource(
    "port",
    "A place on a network for one NIC.",
    ports,
    [
        *standard.owned_fields(ports),
        standard.NAME,
        Field("network_id", "Its network.", values.uuid, create=ANYONE, default=REQUIRED),
        Field("status", "ACTIVE while it is enabled and its host has claimed it, else DOWN."),
        standard.switch("admin_state_up", "A disabled port passes no traffic.", True),
        Field(
            "mac_address",
            "Random by default; null draws a new one. Fixed while the port is bound.",
            values.optional(values.unicast_mac),
            create=policy.NETWORK_OWNER,
            update=policy.OPERATOR | policy.NETWORK_MANAGER,
            default=None,
        ),
        Field(
            "fixed_ips",
            "`subnet_id` and `ip_address`; by default the lowest free address of each family.",
            FIXED_IPS,
            create=policy.NETWORK_OWNER | policy.SUBNETS_ONLY,
            update=policy.NETWORK_OWNER,
            shown=_of_addresses({name: fixed_ips.c[name] for name in ("subnet_id", "ip_address")}),
            filter=search.by_fixed_ips,
        ),
        Field("ip_allocation", "immediate, none, or deferred until a routed port has a host."),
        _settable("device_id", "What uses the port.", values.short_text, default=""),
        _settable(
            "device_owner",
            "The kind of device, such as `compute:nova`.",
            values.short_text,
            policy.NETWORK_OWNER | policy.NO_NETWORK_DEVICE,
            default="",
        ),
        _settable(
            "port_security_enabled",
            "Drops spoofed packets and applies the groups. By default as on the network.",
            values.boolean,
            policy.NETWORK_OWNER,
        ),
        _settable(
            "security_groups",
            "By default the project's `default` group.",
            values.list_of(values.uuid, filtering.MAX_GROUPS),
            shown=json_list(_GROUP_ID, port_groups.c.port_id == ports.c.id, _GROUP_ID),
            filter=search.by_security_groups,
        ),
        _settable(
            "allowed_address_pairs",
            "Further `ip_address` (or CIDR) and `mac_address` that the port may use.",
            filtering.parse_pairs,
            policy.NETWORK_OWNER,
            default=[],
        ),
        _settable(
            "extra_dhcp_opts",
            "`opt_name`, `opt_value` and `ip_version`. An update merges; a null value removes.",
            dhcp_options.parse,
            default=[],
        ),
        Field(
            "extra_dhcp_opts_ignored",
            "Those that OVN cannot serve, each with its `reason`.",
            shown=EMPTY_LIST,
            load=_load_ignored_options,
            load_if=dhcp_catalog.HAS_OPTIONS,
        ),
        _settable("dns_name", "Answered by OVN on this network.", values.dns_name, default=""),
        _settable(
            "dns_domain",
            "Stands in for the network's, on the project's own network.",
            values.dns_zone,
            default="",
        ),
        Field("dns_assignment", "The name of each address.", shown=_of_addresses(dns.ASSIGNMENT)),
        _settable(
            "binding:host_id",
            "Setting it binds the port, in that request.",
            values.optional(binding.host_name, ""),
            policy.OPERATOR,
            read=policy.OPERATOR,
            default="",
        ),
        _settable(
            "binding:vnic_type",
            "normal, direct, macvtap, direct-physical and baremetal can be bound.",
            values.one_of(*binding.VNIC_TYPES),
            default="normal",
        ),
        _settable(
            "binding:profile",
            "Kept for Nova and Ironic. Its `allocation` is checked at binding, or written.",
            binding.parse_profile,
            SERVICE,
            read=policy.OPERATOR,
            default={},
        ),
        Field(
            "binding:vif_type",
            "unbound, binding_failed, ovs, vhostuser, hw_veb, hostdev_physical or other.",
            read=policy.OPERATOR,
        ),
        Field(
            "binding:vif_details",
            "How to plug it. For a node, `switch_setup` says what to do on its physical switch.",
            read=policy.OPERATOR,
            load=_load_switch_setup,
            load_if=ports.c["binding:vif_type"] == binding.BARE_METAL,
        ),
        Field(
            "binding:failure_reason", "Why binding failed, and the remedy.", read=policy.OPERATOR
        ),
        attachment.policy_field("Its limits and guarantees."),
        _NETWORK_POLICY,
        Field(
            "resource_request",
            "What its guarantees ask of Placement.",
            read=ADMIN,
            shown=NULL,
            load=_load_request,
            load_if=func.coalesce(ports.c.qos_policy_id, _NETWORK_POLICY.sql).is_not(None),
        ),
        Field(
            "trunk_details",
            "On a trunk's parent alone: `trunk_id` and `sub_ports`.",
            load=members.load_details,
            load_if=ports.c.trunk_id.is_not(None),
        ),
        tags.field(port_tags),
    ],
    create=Operation(rules.create, policy.NETWORK_OWNER | policy.ON_SHARED_NETWORK),
    update=Operation(rules.update, policy.OPERATOR | MEMBER),
    delete=Operation(rules.delete, policy.OPERATOR | policy.MAY_DELETE),
    parent=NETWORKS,
    sees_all=policy.OPERATOR,
    visible=or_(ports.c.project_id == CALLER_PROJECT, is_callers(ports.c.network_id)),
    tags=port_tags,
    in_ovn=True,
)
