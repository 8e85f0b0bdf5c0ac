"""What Neutron 29's rules mean where no file sets them.

Kaon's own declarations decide while the files leave a rule alone. These take over when a file
changes something that the rule refers to, such as `admin_only`, or asks for the older defaults.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Default(NamedTuple):
    text: str
    # Who else may, with `enforce_new_defaults = false`.
    older: str = "!"


def _any(*checks: str) -> str:
    return " or ".join(checks)


def _each(names: str, text: str, older: str = "!") -> dict[str, Default]:
    return dict.fromkeys(names.split(), Default(text, older))


def _set(fields: str, text: str, older: str = "!") -> dict[str, Default]:
    """Both at create and at update."""
    names = (f"{verb}_{field}" for verb in ("create", "update") for field in fields.split())
    return _each(" ".join(names), text, older)


_ADMIN, _SERVICE, _ADVSVC = "rule:admin_only", "rule:service_api", "rule:context_is_advsvc"
_IS_ADMIN, _OWN = "rule:context_is_admin", "project_id:%(project_id)s"
_OPERATOR = _any(_ADMIN, _SERVICE)
_MANAGER, _MEMBER, _READER = (
    _any(_ADMIN, f"role:{role} and {_OWN}") for role in ("manager", "member", "reader")
)
_NETWORK_MEMBER = "role:member and rule:network_owner"
_NETWORK_READER = "role:reader and rule:network_owner"
_PORT_SETTER = _any(_OPERATOR, _NETWORK_MEMBER)

_ANYONE, _OWNER = "rule:regular_user", "rule:admin_or_owner"
_NETWORK_OWNER = "rule:admin_or_network_owner"
_OLDER_PORT_SETTER = _any(_ADVSVC, _NETWORK_OWNER)
_OLDER_PORT_USER = _any(_ADVSVC, "rule:admin_owner_or_network_owner")


def _of_parent(role: str, parent: str = "ext_parent") -> str:
    return _any(_ADMIN, f"role:{role} and rule:{parent}_owner")


_BASE = {
    "context_is_admin": "role:admin",
    "context_is_advsvc": "role:advsvc",
    "context_with_global_access": "!",
    "context_can_set_project_id": "!",
    "service_api": "role:service",
    "admin_only": _IS_ADMIN,
    "regular_user": "@",
    "default": _OWNER,
    "owner": _OWN,
    "admin_or_owner": _any(_IS_ADMIN, "rule:owner"),
    "admin_owner_or_network_owner": _any("rule:owner", _NETWORK_OWNER),
    "admin_owner_or_sg_owner": _any("rule:owner", "rule:admin_or_sg_owner"),
    "admin_or_data_plane_int": _any(_IS_ADMIN, "role:data_plane_integrator"),
    "external": "field:networks:router:external=True",
    "external_network": "field:subnets:router:external=True",
    "rule_default_sg": "field:security_group_rules:belongs_to_default_sg=True",
    "restrict_wildcard": _any(_ADMIN, "not field:rbac_policy:target_tenant=*"),
}
for _short, _parent in ("network",) * 2, ("ext_parent",) * 2, ("sg", "security_group"):
    _BASE[f"{_short}_owner"] = f"project_id:%({_parent}:project_id)s"
    _BASE[f"admin_or_{_short}_owner"] = _any(_IS_ADMIN, _BASE[f"{_short}_owner"])
for _owner in "network", "compute", "baremetal", "manila":
    _BASE[f"{_owner}_device"] = f"field:port:device_owner=~^{_owner}:"
for _name, _collection in {
    "shared": "networks",
    "shared_address_groups": "address_groups",
    "shared_address_scopes": "address_scopes",
    "shared_qos_policy": "policies",
    "shared_security_group": "security_groups",
    "shared_subnetpools": "subnetpools",
}.items():
    _BASE[_name] = f"field:{_collection}:shared=True"

# Rules that only other rules use.
BASE = frozenset(_BASE)


def _owned(noun: str, *also_seen: str) -> dict[str, Default]:
    return {
        f"get_{noun}": Default(_any(_READER, *also_seen), _any(_OWNER, *also_seen)),
        f"create_{noun}": Default(_MEMBER, _ANYONE),
        **_each(f"update_{noun} delete_{noun}", _MEMBER, _OWNER),
    }


def _tags(noun: str, reading: str, writing: str) -> dict[str, Default]:
    return {
        f"get_{noun}:tags": Default(reading),
        **_set(f"{noun}:tags", writing),
        f"delete_{noun}:tags": Default(writing),
    }


def _for_admins(*nouns: str) -> dict[str, Default]:
    verbs = "get", "create", "update", "delete"
    return {f"{verb}_{noun}": Default(_ADMIN) for noun in nouns for verb in verbs}


def _networks() -> Iterator[dict[str, Default]]:
    opened = "rule:shared", "rule:external", _ADVSVC
    provider = (
        "network:segments network:provider:network_type network:provider:physical_network"
        " network:provider:segmentation_id"
    )
    yield _owned("network")
    yield _each("get_network", _any(_READER, _SERVICE, *opened), _any(_OWNER, *opened))
    yield _tags("network", _any(_READER, *opened), _MEMBER)
    yield _set(f"{provider} network:shared network:router:external network:is_default", _ADMIN)
    yield _each(" ".join(f"get_{field}" for field in provider.split()), _ADMIN)
    yield _each("create_network:port_security_enabled", _MEMBER, _ANYONE)
    yield _each("update_network:port_security_enabled", _MEMBER, _OWNER)
    yield _each("get_network_ip_availability", _OPERATOR)
    yield _for_admins("segment", "network_segment_range")
    yield _tags("network_segment_range", _ADMIN, _ADMIN)


def _subnets() -> Iterator[dict[str, Default]]:
    opened = _any("rule:shared", "rule:external_network")
    seeing, writing = _any(_READER, _NETWORK_READER, opened), _any(_MEMBER, _NETWORK_MEMBER)
    yield _each("get_subnet", _any(seeing, _SERVICE), _any(_OWNER, opened))
    yield _each("create_subnet", _any(_ADMIN, _NETWORK_MEMBER), _NETWORK_OWNER)
    yield _each("update_subnet delete_subnet", writing, _NETWORK_OWNER)
    yield _tags("subnet", seeing, writing)
    yield _set("subnet:segment_id subnet:service_types", _ADMIN)
    yield _each("get_subnet:segment_id", _ADMIN)
    yield _owned("subnetpool", "rule:shared_subnetpools")
    yield _tags("subnetpool", _any(_READER, "rule:shared_subnetpools"), _MEMBER)
    yield _set("subnetpool:is_default address_scope:shared", _ADMIN)
    yield _each("create_subnetpool:shared", _ADMIN)
    yield _each("add_prefixes remove_prefixes onboard_network_subnets", _MEMBER, _OWNER)
    yield _owned("address_scope", "rule:shared_address_scopes")


def _ports() -> Iterator[dict[str, Default]]:
    users, shared = _any(_MEMBER, _NETWORK_MEMBER), "rule:shared"
    unmanaged = " and ".join(f"not rule:{o}_device" for o in ("compute", "baremetal", "manila"))
    no_device = "not rule:network_device"
    yield _each("get_port", _any(_READER, _SERVICE, _NETWORK_READER), _OLDER_PORT_USER)
    yield _each("create_port", _any(_PORT_SETTER, shared), _ANYONE)
    yield _each(
        "update_port update_port:binding:vnic_type", _any(_MEMBER, _SERVICE), _any(_OWNER, _ADVSVC)
    )
    yield _each(
        "delete_port",
        _any(_OPERATOR, f"({users}) and (service_roles:service or {unmanaged})"),
        _OLDER_PORT_USER,
    )
    yield _tags("port", _any(_READER, _NETWORK_READER, _ADVSVC), _any(_MEMBER, _ADVSVC))
    yield _each("delete_port:tags", _any(users, _ADVSVC))
    yield _set("port:device_id", _any(_MEMBER, _SERVICE), _ANYONE)
    yield _each("create_port:binding:vnic_type", _any(_MEMBER, _SERVICE), _ANYONE)
    yield _set(
        "port:device_owner", _any(no_device, _PORT_SETTER), _any(no_device, _OLDER_PORT_SETTER)
    )
    yield _set(
        "port:fixed_ips:ip_address port:port_security_enabled", _PORT_SETTER, _OLDER_PORT_SETTER
    )
    yield _each("create_port:mac_address update_port:fixed_ips", _PORT_SETTER, _OLDER_PORT_SETTER)
    yield _each(
        "create_port:fixed_ips create_port:fixed_ips:subnet_id update_port:fixed_ips:subnet_id",
        _any(_PORT_SETTER, shared),
        _any(_OLDER_PORT_SETTER, shared),
    )
    yield _each(
        "update_port:mac_address", _any(_OPERATOR, "role:manager and rule:network_owner"), _ADVSVC
    )
    pairs = "port:allowed_address_pairs"
    yield _set(f"{pairs} {pairs}:ip_address {pairs}:mac_address", _PORT_SETTER, _NETWORK_OWNER)
    yield _set("port:binding:host_id", _OPERATOR)
    yield _set("port:binding:profile", _SERVICE, _ADMIN)
    for part in "vif_type", "vif_details", "host_id", "profile":
        yield _each(f"get_port:binding:{part}", _OPERATOR)
    yield _set("port:trusted port:hints", _ADMIN)
    yield _each("get_port:resource_request get_port:trusted get_port:hints", _ADMIN)
    yield _each("get_port_binding", _OPERATOR)
    yield _each("create_port_binding update_port_binding delete_port_binding activate", _SERVICE)
    yield _owned("trunk") | _tags("trunk", _READER, _MEMBER)
    yield _each("get_subports", _READER, _ANYONE)
    yield _each("add_subports remove_subports", _MEMBER, _OWNER)


def _routers() -> Iterator[dict[str, Default]]:
    for noun in "router", "floatingip":
        yield _owned(noun) | _tags(noun, _READER, _MEMBER)
    info = "router:external_gateway_info"
    yield _set(f"{info} {info}:network_id", _MEMBER, _OWNER)
    yield _set(f"{info}:enable_snat {info}:external_fixed_ips", _ADMIN)
    yield _set("router:enable_default_route_bfd router:enable_default_route_ecmp", _ADMIN)
    yield _set("router:ha router:distributed", _ADMIN)
    yield _each("get_router:ha get_router:distributed", _ADMIN)
    for verb in "add", "remove":
        yield _each(f"{verb}_router_interface {verb}_extraroutes", _MEMBER, _OWNER)
    for verb in "add", "update", "remove":
        listed = f"{verb}_external_gateways:external_gateways"
        yield _each(f"{verb}_external_gateways {listed}", _MEMBER)
        if verb != "remove":
            yield _each(f"{listed}:network_id", _MEMBER)
            yield _each(f"{listed}:enable_snat {listed}:external_fixed_ips", _ADMIN)
    yield _each("create_floatingip:floating_ip_address", _MANAGER)
    yield _set("floatingip:router_id", _MEMBER)
    forwarding, older = "floatingip_port_forwarding", "rule:admin_or_ext_parent_owner"
    yield _each(f"get_{forwarding}", _of_parent("reader"), older)
    for verb in "create", "update", "delete":
        yield _each(f"{verb}_{forwarding}", _of_parent("member"), older)
    yield _each("get_floatingip_pool", _READER, _ANYONE)


def _security() -> Iterator[dict[str, Default]]:
    seeing = _any(_READER, "rule:shared_security_group")
    yield _each("get_security_group", seeing, _ANYONE)
    yield _set("security_group", _MEMBER, _OWNER) | _each("delete_security_group", _MEMBER, _OWNER)
    yield _tags("security_group", seeing, _MEMBER)
    yield _each("create_default_security_group", _any(_READER, _SERVICE))
    yield _each(
        "get_security_group_rule", _of_parent("reader", "sg"), "rule:admin_owner_or_sg_owner"
    )
    yield _each(
        "create_security_group_rule delete_security_group_rule", _of_parent("member", "sg"), _OWNER
    )
    yield _each("create_default_security_group_rule delete_default_security_group_rule", _ADMIN)
    yield _each("get_default_security_group_rule", "role:reader", _ANYONE)
    defaults = "security_groups_default_statefulness"
    yield _each(f"get_{defaults}", _READER)
    yield _set(defaults, _MANAGER) | _each(f"delete_{defaults}", _MANAGER)
    yield _each("get_log create_log update_log delete_log get_loggable_resource", _MANAGER)
    yield _owned("address_group", "rule:shared_address_groups")
    yield _each("add_addresses remove_addresses", _MEMBER, _OWNER)
    yield _owned("rbac_policy")
    yield _each(
        "create_rbac_policy:target_tenant", _BASE["restrict_wildcard"], "rule:restrict_wildcard"
    )
    yield _each(
        "update_rbac_policy:target_tenant",
        _BASE["restrict_wildcard"],
        f"rule:restrict_wildcard and {_OWNER}",
    )


def _qos() -> Iterator[dict[str, Default]]:
    seeing = _any(_READER, "rule:shared_qos_policy")
    yield _each("get_policy", seeing, _ANYONE)
    yield _each("create_policy update_policy delete_policy", _MANAGER)
    yield _tags("policy", seeing, _MANAGER)
    for kind in "bandwidth_limit", "dscp_marking", "minimum_bandwidth":
        for noun in f"policy_{kind}_rule", f"alias_{kind}_rule":
            yield _each(f"get_{noun}", _of_parent("reader"), _ANYONE)
            yield _each(f"update_{noun} delete_{noun}", _of_parent("manager"))
        yield _each(f"create_policy_{kind}_rule", _of_parent("manager"))
    noun = "minimum_packet_rate_rule"
    yield _each(f"get_policy_{noun}", _of_parent("reader"))
    yield _set(f"policy_{noun}", _of_parent("manager"))
    yield _each(f"delete_policy_{noun}", _of_parent("manager"))
    for verb in "get", "update", "delete":
        yield _each(f"{verb}_alias_{noun}", f"rule:{verb}_policy_{noun}")


def _others() -> Iterator[dict[str, Default]]:
    yield {name: Default(text) for name, text in _BASE.items()}
    yield _for_admins("agent")
    yield _each("get_l3-agents get_l3-routers get_dhcp-agents get_dhcp-networks", _ADMIN)
    yield _each("create_l3-router update_l3-router delete_l3-router", _ADMIN)
    yield _each("get_auto_allocated_topology", _READER, _OWNER)
    yield _each("delete_auto_allocated_topology", _MEMBER, _OWNER)
    yield _each("get_quota", _MANAGER)
    yield _each("update_quota delete_quota", _ADMIN)
    yield _each("get_availability_zone get_service_provider get_rule_type", "role:reader", _ANYONE)


DEFAULTS: Mapping[str, Default] = {
    name: default
    for subject in (_networks, _subnets, _ports, _routers, _security, _qos, _others)
    for group in subject()
    for name, default in group.items()
}

# Neutron checks these fields but has no rule for them, so `policy_default_rule` decides.
BY_THE_DEFAULT_RULE = frozenset(
    {
        *_set("network:mtu router:external_gateway_info:qos_policy_id", ""),
        *_set("network:qos_policy_id port:qos_policy_id floatingip:qos_policy_id", ""),
        *(f"create_rbac_policy:{field}" for field in ("object_type", "object_id", "action")),
        "create_trunk:sub_ports",
        "create_port:hardware_offload_type",
    }
)
# It has rules for setting these fields, but never checks them.
UNCHECKED = frozenset(
    {
        *_set("subnet:service_types floatingip:router_id", ""),
        *(name for name in DEFAULTS if name.startswith("create_") and name.endswith(":tags")),
    }
)
# By today's name, such as `get_networks_tags` for `get_network:tags`.
OLDER_NAMES: Mapping[str, str] = {
    name: name.replace("policy:tags", "policies_tags").replace(":tags", "s_tags")
    for name in DEFAULTS
    if name.endswith(":tags")
}
