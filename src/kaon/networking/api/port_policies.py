"""Who may do what to a port, after Neutron's default policy."""

from collections.abc import Sequence

from kaon.networking.model.ports import Port, WantedIp
from kaon.rest.policy import MANAGER, MEMBER, OPERATOR, OWNER, SERVICE, Rule, by_value, of_parent

# Or one port could drain a shared subnet, whatever the quota.
MAX_FOR_GUESTS = 8


def _are_few(wanted: Sequence[WantedIp]) -> bool:
    return len(wanted) <= MAX_FOR_GUESTS


def _is_no_network_device(device_owner: str) -> bool:
    return not device_owner.startswith("network:")


def _is_unmanaged(port: Port) -> bool:
    """Deleting one behind its service's back would leave a server with a dead NIC."""
    return not port.device_owner.startswith(("compute:", "baremetal:", "manila:"))


NETWORK_OWNER = OPERATOR | of_parent("network owner", MEMBER)
NETWORK_MANAGER = of_parent("network manager", MANAGER)
ON_SHARED_NETWORK = Rule(
    "project member on a shared network",
    lambda caller, port: (
        MEMBER.allows(caller, port) and bool(port.parent and port.parent.is_shared)
    ),
)
FEW_UNLESS_OWNER = (
    OPERATOR
    | of_parent("network owner", OWNER)
    | by_value(f"anyone who names {MAX_FOR_GUESTS} at most", _are_few)
)
NO_NETWORK_DEVICE = by_value("anyone, except for `network:*`", _is_no_network_device)
_OWNERS, _UNMANAGED = MEMBER | NETWORK_OWNER, by_value("", _is_unmanaged)
MAY_DELETE = Rule(
    "project member or network owner, who for a port that Nova, Ironic or Manila manages also"
    " needs that service's token",
    lambda caller, port: (
        _OWNERS.allows(caller, port) and (caller.via_service or _UNMANAGED.allows(caller, port))
    ),
)

GET_BINDING = OPERATOR.named("get_port_binding")
CREATE_BINDING = SERVICE.named("create_port_binding")
UPDATE_BINDING = SERVICE.named("update_port_binding")
DELETE_BINDING = SERVICE.named("delete_port_binding")
ACTIVATE = SERVICE.named("activate")
OF_BINDINGS = (GET_BINDING, CREATE_BINDING, UPDATE_BINDING, DELETE_BINDING, ACTIVATE)
