"""Who may do what to a port, after Neutron's default policy."""

from kaon.networking.ports import owners
from kaon.rest.policy import ADMIN, MANAGER, MEMBER, SERVICE, Rule, parent_owner

# Or one port could drain a shared subnet, whatever the quota.
MAX_FOR_GUESTS = 8

OPERATOR = ADMIN | SERVICE
NETWORK_OWNER = OPERATOR | parent_owner("network")
NETWORK_MANAGER = Rule(
    "network manager",
    lambda caller, port: MANAGER.allows(caller, port["parent"]),
)
ON_SHARED_NETWORK = Rule(
    "project member on a shared network",
    lambda caller, port: port["parent"]["shared"] and MEMBER.allows(caller, port),
)
SUBNETS_ONLY = Rule(
    f"anyone who names only subnets, {MAX_FOR_GUESTS} at most",
    lambda _, port: (
        len(port["fixed_ips"]) <= MAX_FOR_GUESTS
        and not any("ip_address" in wanted for wanted in port["fixed_ips"])
    ),
)
NO_NETWORK_DEVICE = Rule(
    "anyone, except for `network:*`", lambda _, port: not owners.is_network_device(port)
)
MAY_DELETE = Rule(
    "project member or network owner, who for a port that Nova, Ironic or Manila manages also"
    " needs that service's token",
    lambda caller, port: (
        (MEMBER.allows(caller, port) or MEMBER.allows(caller, port["parent"]))
        and (caller.via_service or not owners.is_managed_by_service(port))
    ),
)
