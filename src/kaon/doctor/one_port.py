"""What bears on one port, and the checklist of what is as it should be."""

from collections.abc import Iterator

from kaon.doctor import guaranteed
from kaon.doctor.ovn import OVN
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import requests
from kaon.networking.bandwidth.accounts import consumer_of, in_words, is_of_server
from kaon.networking.bandwidth.providers import made_by
from kaon.networking.ports import addresses, bare_metal, binding, owners, status
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.tables import port_groups
from kaon.networking.qos.tables import qos_policies
from kaon.networking.routers import serving
from kaon.placement.ledger import Provider
from kaon.store.transaction import Row, Transaction


def related_ids(tx: Transaction, port: Row) -> set[str]:
    """The objects whose trouble is the port's too."""
    on_host = tx.find(agents, host=port[HOST])
    return {
        *(OVN.id, port["id"], port["network_id"], port["device_id"], consumer_of(port)),
        *(key for agent in on_host for key in (agent["id"], *made_by(agent))),
        *(claim["provider"] for claim in port["claims"].values()),
        *(row["security_group_id"] for row in tx.find(port_groups, port_id=port["id"])),
        *serving.routers_on(tx, {port["network_id"]}),
    }


def checklist(tx: Transaction, port: Row, providers: dict[str, Provider]) -> Iterator[str]:
    held = addresses.of_ports(tx, [port["id"]])[port["id"]]
    yield f"Addresses: {', '.join(ip['ip_address'] for ip in held) or 'none'}."
    yield f"Binding: {_binding(port)}."
    yield f"Status: {_status(port)}."
    yield from (f"Switch: {setup}" for setup in bare_metal.switch_setups(tx, [port]) if setup)
    if not (policy := tx.get(qos_policies, id=requests.policy_of(port) or "")):
        yield "Guarantee: none, since neither it nor its network has a QoS policy."
        return
    source = "its own" if port["qos_policy_id"] else "its network's"
    yield f"QoS policy: {policy['name'] or policy['id']}, {source}."
    if not port["groups"]:
        is_subport = port["vlan_tag"] is not None
        why = "only a trunk's parent has one" if is_subport else "the policy has no minimum rule"
        yield f"Guarantee: none, since {why}."
    for group in port["groups"]:
        yield f"Resource request: {in_words(group.resources)}, with {' and '.join(group.traits)}."
        if group in guaranteed.unclaimed(port):
            yield f"Claim: none{'' if binding.is_bound(port) else ' until it is bound'}."
        else:
            key = port["claims"][group.kind]["provider"]
            holder = f"server {consumer_of(port)}" if is_of_server(port) else "the port itself"
            yield f"Claim: on {providers[key].name if key in providers else key}, by {holder}."


def _binding(port: Row) -> str:
    if port["binding:vif_type"] == binding.FAILED:
        return f"failed on {port[HOST]}"
    if not binding.is_bound(port):
        return "none is needed" if owners.is_network_device(port) else "none, so it has no host"
    moving = f", and migrating to {host}" if (host := binding.destination(port)) else ""
    return f"{port['binding:vif_type']} on {port[HOST]}{moving}"


def _status(port: Row) -> str:
    if port["status"] != status.DOWN:
        return str(port["status"])
    if not port["admin_state_up"]:
        return "DOWN, since it is disabled"
    if not binding.is_bound(port):
        return "DOWN"
    return (
        f"DOWN, since {port[HOST]} has no NIC for it. Its server is stopped, or has not plugged it"
    )
