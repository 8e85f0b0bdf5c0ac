"""`/ports`, and the delete of many in one transaction, which reaches the disk once."""

from collections.abc import Iterator, Mapping
from ipaddress import ip_interface

from sqlalchemy import ColumnElement, String, case, func

from kaon.networking.api import port_filters, qos_fields
from kaon.networking.api import port_policies as policies
from kaon.networking.crud import fields, inputs, writing
from kaon.networking.crud.resource import (
    CLOUD_DNS_DOMAIN,
    Body,
    Create,
    Delete,
    Field,
    Resource,
    Update,
)
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import BARE_METAL, PORTS, Port, PortDraft, PortPatch
from kaon.networking.model.security import GROUP_MEMBERS
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.model.trunks import subports_of
from kaon.networking.operations import ports as operations
from kaon.networking.subjects.bandwidth.requests import request_groups_of
from kaon.networking.subjects.ports import (
    bare_metal,
    binding,
    dhcp_catalog,
    dhcp_options,
    nic_choice,
)
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, OPERATOR, SERVICE
from kaon.store.documents import EMPTY_LIST, NULL, json_list, json_object

MAX_FIXED_IPS = 256
MAX_GROUPS = 200
MAX_DELETED = 1000


def host_name(value: object) -> str:
    if "," in (name := values.short_text(value)):  # OVN would read a list of hosts
        raise ValueError(f"{values.quote(value)} is not a host name")
    return name


def parse_profile(value: object) -> object:
    return values.json_object(4095)({} if value is None else value)


def _pair_address(value: object) -> str:
    address = values.interface(value) if "/" in str(value) else values.address(value)
    if ip_interface(address).is_multicast:
        raise ValueError(f"{address} is a multicast address")
    return address


_FIXED_IP = values.record({}, {"subnet_id": values.uuid, "ip_address": values.address})
_PAIR = values.record({"ip_address": _pair_address}, {"mac_address": values.unicast_mac})
_DHCP_OPTION = values.record(
    {"opt_name": values.word(64), "opt_value": lambda v: v if v is None else values.short_text(v)},
    {"ip_version": values.ip_version},
)
parse_fixed_ips = values.list_of(_FIXED_IP, MAX_FIXED_IPS, unique=False)


def _of_addresses(**members: ColumnElement[str]) -> ColumnElement[object]:
    return json_list(json_object(members), FIXED_IPS.c.port_id == PORTS.c.id, FIXED_IPS.c.position)


def _dns_assignment() -> ColumnElement[object]:
    address, name = FIXED_IPS.c.ip_address, PORTS.c.dns_name
    # What `dns.host_name` does. The slash, which no name has, anchors the domain at the end.
    own = func.rtrim(func.replace(name + "/", "." + CLOUD_DNS_DOMAIN + "/", ""), "/")
    dashed = func.replace(func.replace(address, ".", "-"), ":", "-", type_=String)
    host = case((name == "", "host-" + dashed), else_=own)
    fqdn = host.concat(".").concat(CLOUD_DNS_DOMAIN)
    return _of_addresses(ip_address=address, hostname=host, fqdn=fqdn)


def _ignored_options(ctx: Context, ports: list[Port]) -> Iterator[Body]:
    for translation in dhcp_options.of_ports(ctx.tx, ports):
        yield {"extra_dhcp_opts_ignored": translation.ignored}


def _vif_details(ctx: Context, ports: list[Port]) -> Iterator[Body]:
    on_nodes = {port.id: port.segment_id for port in ports if port.binding_vif_type == BARE_METAL}
    segments = SEGMENTS.by_id(ctx.tx, on_nodes.values())
    for port in ports:
        segment = segments.get(on_nodes.get(port.id) or "")
        setup = {"switch_setup": bare_metal.switch_setup(port, segment)} if segment else {}
        yield {"binding:vif_details": {**port.binding_vif_details, **setup}}


def _resource_request(ctx: Context, ports: list[Port]) -> Iterator[Body]:
    networks = NETWORKS.by_id(ctx.tx, (port.network_id for port in ports))
    for groups in request_groups_of(ctx.tx, ports, networks):
        listed = [{"id": g.id, "required": g.traits, "resources": g.resources} for g in groups]
        request = {"request_groups": listed, "same_subtree": [group.id for group in groups]}
        yield {"resource_request": request if groups else None}


def subport_view(port: Port) -> Mapping[str, object]:
    return {"port_id": port.id, "segmentation_type": "vlan", "segmentation_id": port.vlan_tag}


def _trunk_details(ctx: Context, ports: list[Port]) -> Iterator[Body]:
    """As in Neutron, only a parent has the field."""
    subports = subports_of(ctx.tx, [port.trunk_id for port in ports if port.is_trunk_parent])
    for port in ports:
        own = subports.get(port.trunk_id, ())
        listed = [{**subport_view(each), "mac_address": each.mac_address} for each in own]
        details = {"trunk_id": port.trunk_id, "sub_ports": listed}
        yield {"trunk_details": details} if port.is_trunk_parent else {}


_GROUP_ID = GROUP_MEMBERS.c.security_group_id
_NETWORK_POLICY = qos_fields.network_policy_field(PORTS.c.network_id)

PORT_RESOURCE = Resource(
    PORTS,
    "A place on a network for one NIC.",
    [
        *fields.owned(PORTS),
        Field("network_id", "Its network.", values.uuid),
        Field("status", "ACTIVE while it is enabled and its host has claimed it, else DOWN."),
        Field("admin_state_up", "A disabled port passes no traffic.", values.boolean),
        Field(
            "mac_address",
            "Random by default; null draws a new one. Fixed while the port is bound.",
            values.optional(values.mac, ""),
            create=policies.NETWORK_OWNER,
            update=OPERATOR | policies.NETWORK_MANAGER,
        ),
        Field(
            "fixed_ips",
            "`subnet_id` and `ip_address`; by default the lowest free address of each family.",
            parse_fixed_ips,
            update=policies.NETWORK_OWNER,
            parts={"subnet_id": ANYONE, "ip_address": policies.NETWORK_OWNER},
            guard=policies.FEW_UNLESS_OWNER,
            shown=_of_addresses(subnet_id=FIXED_IPS.c.subnet_id, ip_address=FIXED_IPS.c.ip_address),
            filter=port_filters.by_fixed_ips,
        ),
        Field("ip_allocation", "immediate, none, or deferred until a routed port has a host."),
        Field("device_id", "What uses the port."),
        Field(
            "device_owner",
            "The kind of device, such as `compute:nova`.",
            write=policies.NETWORK_OWNER | policies.NO_NETWORK_DEVICE,
        ),
        Field(
            "port_security_enabled",
            "Drops spoofed packets and applies the groups. By default as on the network.",
            values.boolean,
            write=policies.NETWORK_OWNER,
        ),
        Field(
            "security_groups",
            "By default the project's `default` group.",
            values.list_of(values.uuid, MAX_GROUPS),
            shown=json_list(_GROUP_ID, GROUP_MEMBERS.c.port_id == PORTS.c.id, _GROUP_ID),
            filter=port_filters.by_security_groups,
        ),
        Field(
            "allowed_address_pairs",
            "Further `ip_address` (or CIDR) and `mac_address` that the port may use.",
            values.list_of(_PAIR, unique=False),
            write=policies.NETWORK_OWNER,
            parts=dict.fromkeys(("ip_address", "mac_address"), policies.NETWORK_OWNER),
        ),
        Field(
            "extra_dhcp_opts",
            "`opt_name`, `opt_value` and `ip_version`. An update merges; a null value removes.",
            values.list_of(_DHCP_OPTION, dhcp_options.MAX_OPTIONS, unique=False),
            max_entries=dhcp_options.MAX_IN_BULK,
        ),
        Field(
            "extra_dhcp_opts_ignored",
            "Those that OVN cannot serve, each with its `reason`.",
            shown=EMPTY_LIST,
            load=_ignored_options,
            load_if=dhcp_catalog.HAS_OPTIONS,
        ),
        Field("dns_name", "Answered by OVN on this network.", values.dns_name),
        Field(
            "dns_domain",
            "Stands in for the network's, on the project's own network.",
            values.dns_zone,
        ),
        Field("dns_assignment", "The name of each address.", shown=_dns_assignment()),
        Field(
            "binding:host_id",
            "Setting it binds the port, in that request.",
            values.optional(host_name, ""),
            write=OPERATOR,
            read=OPERATOR,
        ),
        Field(
            "binding:vnic_type",
            "normal, direct, macvtap, accelerator-direct, direct-physical and baremetal bind.",
            values.one_of(*binding.VNIC_TYPES),
        ),
        Field(
            "binding:profile",
            "Kept for Nova and Ironic. Its `allocation` is checked at binding, or written.",
            parse_profile,
            write=SERVICE,
            read=OPERATOR,
        ),
        Field(
            "binding:vif_type",
            "unbound, binding_failed, ovs, vhostuser, hw_veb, hostdev_physical or other.",
            read=OPERATOR,
        ),
        Field(
            "binding:vif_details",
            "How to plug it. For a node, `switch_setup` says what to do on its physical switch.",
            read=OPERATOR,
            load=_vif_details,
            load_if=PORTS.c.binding_vif_type == BARE_METAL,
        ),
        Field(
            "binding:failure_reason",
            "Why binding failed, and the remedy.",
            read=OPERATOR,
            follows="binding:host_id",
        ),
        Field(
            "numa_affinity_policy",
            "required, preferred, legacy or socket: how near to its NIC Nova puts the server.",
            inputs.blank_as_null(values.optional(values.one_of(*nic_choice.NUMA_POLICIES))),
        ),
        Field("device_profile", "Cyborg's, for an accelerator-direct port.", drops_blank=True),
        Field(
            "hardware_offload_type",
            "switchdev, which is added to the `capabilities` of its first `binding:profile`.",
            values.one_of(*nic_choice.OFFLOAD_TYPES),
            drops_blank=True,
        ),
        Field(
            "trusted",
            "Whether Nova picks a trusted virtual function. It shows in `binding:profile` too.",
            values.boolean,
            write=ADMIN,
            read=ADMIN,
            drops_blank=True,
        ),
        Field(
            "propagate_uplink_status",
            "Whether a virtual function's link goes down with its card's. By default true.",
            values.boolean,
            drops_blank=True,
        ),
        qos_fields.policy_field("Its limits and guarantees."),
        _NETWORK_POLICY,
        Field(
            "resource_request",
            "What its guarantees ask of Placement.",
            read=ADMIN,
            shown=NULL,
            load=_resource_request,
            load_if=func.coalesce(PORTS.c.qos_policy_id, _NETWORK_POLICY.sql).is_not(None),
        ),
        Field(
            "trunk_details",
            "On a trunk's parent alone: `trunk_id` and `sub_ports`.",
            load=_trunk_details,
            load_if=PORTS.c.trunk_id.is_not(None),
        ),
    ],
    create=Create(
        PortDraft, operations.create, policies.NETWORK_OWNER | policies.ON_SHARED_NETWORK
    ),
    update=Update(
        PortPatch, operations.update, OPERATOR | MEMBER, lock_first=operations.lock_new_policy
    ),
    delete=Delete(operations.delete, OPERATOR | policies.MAY_DELETE),
    other_rules=policies.OF_BINDINGS,
)


def routes(service: Service) -> list[Route]:
    def delete_many(request: Request) -> Reply:
        listed = inputs.unwrap(request.body, "ports", list)
        port_ids = inputs.parse_value("ports", values.list_of(values.uuid, MAX_DELETED), listed)
        service.write(request, lambda ctx: _delete_many(ctx, port_ids))
        return NO_CONTENT

    return [Route("POST", "/kaon/delete-ports", delete_many, OPERATOR.named("kaon_delete_ports"))]


def _delete_many(ctx: Context, port_ids: list[str]) -> None:
    """A port that is gone already is no error, so a request can be sent again."""
    PORTS.lock_all(ctx.tx, PORTS.find_among(ctx.tx, "id", port_ids))
    for port_id in PORTS.by_id(ctx.tx, port_ids):
        writing.delete(ctx, PORT_RESOURCE, port_id, None)
