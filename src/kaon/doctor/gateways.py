"""Ways out of routers that are down, or that one host's death would end."""

from collections.abc import Iterator

from sqlalchemy import select

from kaon.doctor import host_commands, hosts
from kaon.doctor.findings import ERROR, WARNING, Finding, Subject, shell
from kaon.networking.agents import kinds, standing
from kaon.networking.agents.tables import CUT_OFF, agents
from kaon.networking.ports import status
from kaon.networking.routers import health, topology
from kaon.networking.routers.tables import router_ports, routers
from kaon.store.transaction import Row, Transaction

_WITH_GATEWAYS = select(routers).where(
    routers.c.admin_state_up,
    routers.c.id.in_(select(router_ports.c.router_id).where(router_ports.c.is_gateway)),
)


def check(tx: Transaction) -> Iterator[Finding]:
    yield from map(_cut_off, tx.find(agents, standing=CUT_OFF, alive=True))
    topology.load(tx, found := tx.all(_WITH_GATEWAYS))
    for router in found:
        subject, paths = Subject.of("router", router), health.describe(router, with_hosts=False)
        for gateway in router["gateways"]:
            if gateway["admin_state_up"]:
                own = [path for path in paths if path["port_id"] == gateway["id"]]
                yield from _check(subject, gateway, own)


def _cut_off(agent: Row) -> Finding:
    return Finding(
        "gateway-host-cut-off",
        ERROR,
        hosts.subject(agent),
        "It answers, but its tunnel to another gateway host is down, so it carries no gateway that"
        " another can.",
        f"Check the network between their tunnel addresses. On {agent['host']}, this shows which"
        " tunnel it is.",
        "ovs-appctl bfd/show",
    )


def _check(router: Subject, gateway: Row, paths: list[Row]) -> Iterator[Finding]:
    where = f"Its gateway on {Subject.of('network', gateway['network'])}"
    down = {path["reason"]: path for path in paths if path["reason"]}
    for reason, path in down.items():
        cause = f"{where} is down. {reason}"
        yield Finding("gateway-down", ERROR, router, cause, *_mend(gateway, path))
    live = [agent["host"] for agent in gateway["hosts"] if agent["alive"]]
    if len(live) == 1:
        cause = f"{where} has no backup: only {live[0]} can carry it."
        yield Finding("gateway-without-backup", WARNING, router, cause, *_add_host(gateway))


def _mend(gateway: Row, path: Row) -> tuple[str, str]:
    if not topology.has_live_host(gateway):
        return _add_host(gateway)
    if silent := topology.silent_carrier(gateway):
        return (
            f"Let ovn-controller on {silent['host']} reach the southbound database again. Or switch"
            " that host off, and only then hand its gateways over.",
            shell("openstack network agent set --disable --", silent["id"]),
        )
    if gateway["status"] != status.ACTIVE:
        host = standing.usable(gateway["hosts"])[0]["host"]
        remedy = f"If this lasts, check the tunnels of {host}, then restart its ovn-controller."
        return remedy, host_commands.restart(kinds.CHASSIS)
    if not gateway["fixed_ips"]:
        start = "openstack subnet create NAME --subnet-range CIDR --network"
        return "Add a subnet, and set the gateway again.", shell(start, gateway["network_id"])
    if not path["next_hop"]:
        subnet_id = gateway["fixed_ips"][0]["subnet_id"]
        return "Name the upstream router.", shell("openstack subnet set --gateway IP", subnet_id)
    own = next(ip for ip in gateway["fixed_ips"] if topology.holds(ip["subnet"], path["next_hop"]))
    return (
        f"Check the cable to {path['next_hop']}. If that router runs FRR, add the neighbour there.",
        shell("vtysh -c 'configure terminal' -c bfd -c", f"peer {own['ip_address']}"),
    )


def _add_host(gateway: Row) -> tuple[str, str]:
    if dead := [agent["host"] for agent in gateway["hosts"] if not agent["alive"]]:
        return f"Bring {' or '.join(dead)} back.", host_commands.restart(kinds.CHASSIS)
    physnet = gateway["segment"] and gateway["segment"]["physical_network"]
    return (
        f"Make a host{f' that maps {physnet}' if physnet else ''} a gateway candidate.",
        host_commands.add_to_switch(host_commands.CMS_OPTIONS, "enable-chassis-as-gw"),
    )
