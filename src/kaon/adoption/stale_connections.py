"""What the hosts must forget before Neutron's rows return.

With Neutron's port forwardings, a switch tracks connections at its port to the physnet. With
Kaon's it does not, so those entries stand still. Once tracking resumes, the userspace datapath
finds a busy TCP connection out of its window and drops it for good; the kernel's is more lenient.
Nothing in OVN's databases empties a zone without taking its port away.
"""

import shlex
from collections.abc import Iterator

import msgspec

from kaon.networking.model.agents import AGENTS, CHASSIS
from kaon.ovn import inheritance
from kaon.ovn.inheritance import NEUTRON_ROWS
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

# A host with no guest on that network has no zone for it.
_FLUSH = (
    "ovs-vsctl --if-exists get Bridge br-int {key}"
    " | xargs -I N ovs-appctl dpctl/flush-conntrack zone=N"
)


class Flush(Value):
    """Each of the commands is for each of the hosts."""

    hosts: tuple[str, ...]
    commands: tuple[str, ...]


class _Saved(msgspec.Struct):
    name: str = ""
    type: str = ""
    ports: frozenset[str] = frozenset()
    load_balancer: frozenset[str] = frozenset()


def needed_flush(tx: Transaction) -> Flush | None:
    if inheritance.stage(tx) == inheritance.SAVED:  # the zones are still in use
        return None
    hosts = {a.host for a in AGENTS.find(tx, datapath_type="netdev") if a.kind is CHASSIS}
    if not (hosts and (ports := sorted(_tracked_by_neutron(tx)))):
        return None
    keys = (shlex.quote(f"external_ids:ct-zone-{port}") for port in ports)
    return Flush(hosts=tuple(sorted(hosts)), commands=tuple(_FLUSH.format(key=k) for k in keys))


def _tracked_by_neutron(tx: Transaction) -> Iterator[str]:
    balancers, ports = _saved(tx, "Load_Balancer"), _saved(tx, "Logical_Switch_Port")
    physnets = {uuid: port.name for uuid, port in ports.items() if port.type == "localnet"}
    for switch in _saved(tx, "Logical_Switch").values():
        if switch.load_balancer & balancers.keys():
            yield from (physnets[uuid] for uuid in switch.ports & physnets.keys())


def _saved(tx: Transaction, table: str) -> dict[str, _Saved]:
    rows = NEUTRON_ROWS.find(tx, table_name=table)
    return {row.uuid: msgspec.json.decode(row.content, type=_Saved) for row in rows}
