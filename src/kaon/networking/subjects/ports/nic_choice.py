"""What a port asks of its NIC. Nova and the binder read two of these from `binding:profile`."""

from kaon.errors import Conflict
from kaon.networking.model.ports import Port
from kaon.store.tables import replace

NUMA_POLICIES = ("required", "preferred", "legacy", "socket")
OFFLOAD_TYPES = ("switchdev",)


def on_create(port: Port) -> Port:
    if kind := port.hardware_offload_type:
        listed = port.binding_profile.get("capabilities")
        capabilities = listed if isinstance(listed, list) else []
        if kind not in capabilities:
            profile = {**port.binding_profile, "capabilities": [*capabilities, kind]}
            port = replace(port, binding_profile=profile)
    return with_trust(port)


def on_update(before: Port, after: Port) -> Port:
    if before.numa_affinity_policy != after.numa_affinity_policy and before.is_bound:
        raise Conflict(
            f"Port {before.id} is bound, so its numa_affinity_policy cannot change. Unbind it"
            " first.",
            "PortBoundNUMAAffinityPolicy",
        )
    return with_trust(after)


def with_trust(port: Port) -> Port:
    """Whoever writes the profile, the field has the last word."""
    if port.trusted is None:
        return port
    return replace(port, binding_profile={**port.binding_profile, "trusted": port.trusted})
