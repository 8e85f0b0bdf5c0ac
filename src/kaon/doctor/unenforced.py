"""What was admitted and does not hold on the wire, by the word of the hosts or by their silence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from kaon.doctor import guaranteed, host_commands
from kaon.doctor.findings import WARNING, Finding, shell
from kaon.doctor.hosts import subject
from kaon.networking.agents import enforcement, kinds
from kaon.networking.agents.enforcement import Enforcement, Lapse
from kaon.networking.agents.hosts import Host
from kaon.networking.agents.kinds import CHASSIS, OVS, SRIOV
from kaon.networking.bandwidth import offers
from kaon.networking.bandwidth.providers import devices_on
from kaon.networking.bandwidth.requests import BANDWIDTH, CLASSES, Group
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.status import ACTIVE
from kaon.store.transaction import Row
from kaon.wording import counted

CHECK = "guarantee-unenforced"
NAMED_PORTS = 3

_EGRESS = CLASSES[BANDWIDTH]["egress"]
_ANOTHER_POLICY = "openstack port set --qos-policy POLICY"


def check_functions(agents: list[Row], ports: list[Row]) -> Iterator[Finding]:
    names = {port["id"]: port["name"] for port in ports}
    for agent in agents:
        if agent["alive"] and kinds.of(agent) is SRIOV:
            for lapse in _word_of(agent).lapses:
                if lapse.kind == enforcement.NO_LEAST_RATE and lapse.port_ids:
                    yield _lapsed(agent, lapse, {key: names.get(key) for key in lapse.port_ids})
                else:
                    yield _unconfigured(agent, lapse)


def check_switches(ports: list[Row], hosts: dict[str, Host]) -> Iterator[Finding]:
    by_host = defaultdict(list)
    for port in ports:
        is_running = port["status"] == ACTIVE and not guaranteed.is_moving(port)
        if is_running and kinds.for_port(port) is OVS and _egress(port):
            by_host[port[HOST]].append(port)
    for name, own in by_host.items():
        if (chassis := hosts[name].agents.get(CHASSIS)) and chassis["alive"]:
            yield from _on_switch(hosts[name], own)


def notes(ports: list[Row]) -> Iterator[str]:
    """No finding, since no host could do better."""
    if count := sum(
        any(group.resources.keys() - {_EGRESS} for group in _claimed(port)) for port in ports
    ):
        yield (
            f"Admitted only, as no host enforces them: the minimums of ingress or of packet rate"
            f" of {counted(count, 'port')}."
        )


def _word_of(agent: Row) -> Enforcement:
    return msgspec.convert(agent["enforcement"], Enforcement)


def _claimed(port: Row) -> list[Group]:
    return [group for group in port["groups"] if group.kind in port["claims"]]


def _egress(port: Row) -> Group | None:
    return next((group for group in _claimed(port) if _EGRESS in group.resources), None)


def _on_switch(host: Host, ports: list[Row]) -> Iterator[Finding]:
    chassis = host.agents[CHASSIS]
    agent, word = host.agents.get(OVS, chassis), _word_of(chassis)
    if word.by_agent and agent is chassis:
        word = Enforcement()
    names = {port["id"]: port["name"] for port in ports}
    lapses = list(word.lapses)
    unshaped, offloaded = defaultdict(list), defaultdict(list)
    for port in ports:
        if group := _egress(port):
            device = devices_on(agent, group.physnet)[0] if group.physnet else offers.TUNNELS_DEVICE
            if port["binding:vnic_type"] == "direct":
                offloaded[device or group.physnet].append(port["id"])
            elif word.rates.get(port["id"]) != group.resources[_EGRESS] * 1000:
                unshaped[device or group.physnet].append(port["id"])
    past_queues = "the card forwards an offloaded port's frames past the host's queues"
    lapses += [Lapse("offloaded", device, past_queues, ids) for device, ids in offloaded.items()]
    for lapse in lapses:
        if affected := {key: names[key] for key in lapse.port_ids if key in names}:
            yield _lapsed(agent, lapse, affected)
    for device, ids in unshaped.items():
        reason, remedy, command = _silence(agent, has_spoken=bool(chassis["enforcement"]))
        cause = _cause(agent, device, {key: names[key] for key in ids}, reason, "may not be")
        yield Finding(CHECK, WARNING, subject(agent), cause, remedy, command)


def _lapsed(agent: Row, lapse: Lapse, names: Mapping[str, str | None]) -> Finding:
    cause = _cause(agent, lapse.device, names, lapse.reason, "is not")
    return Finding(CHECK, WARNING, subject(agent), cause, *_remedy(agent, lapse, min(names)))


def _cause(agent: Row, device: str, names: Mapping[str, str | None], reason: str, verb: str) -> str:
    """`names` are the ports', by ID."""
    ports = _listed([name or key for key, name in names.items()])
    return (
        f"On {agent['host']}, the egress guarantee of {ports} {verb} enforced on"
        f" {device}: {reason}."
    )


def _listed(ports: Sequence[str]) -> str:
    more = f" and {len(ports) - NAMED_PORTS:,} more" if len(ports) > NAMED_PORTS else ""
    return f"port{'s' * (len(ports) != 1)} {', '.join(sorted(ports)[:NAMED_PORTS])}{more}"


def _silence(agent: Row, *, has_spoken: bool) -> tuple[str, str, str]:
    """The reason, the remedy and the command where no shaper answers for a guarantee."""
    host = agent["host"]
    if kinds.of(agent) is CHASSIS:
        return (
            "no shaper runs there, and OVN by itself does not share out the offered rate",
            f"Run `kaon agent ovs` on {host}. It needs a token.",
            shell("kaon agent token issue -o host.ini --", host),
        )
    if has_spoken:
        reason, remedy = "its shaper has not taken it up", f"On {host}, restart the agent."
    else:
        reason = "its agent does not say what it shapes, so it may be of an earlier release"
        remedy = f"On {host}, upgrade Kaon and restart the agent."
    return reason, remedy, host_commands.restart(OVS)


def _remedy(agent: Row, lapse: Lapse, port_id: str) -> tuple[str, str]:
    host, device = agent["host"], lapse.device
    match lapse.kind:
        case enforcement.FOREIGN_QDISC:
            remedy = f"On {host}, remove that qdisc, and whatever sets it up."
            return remedy, shell("tc qdisc del dev", device, "root")
        case enforcement.FOREIGN_QOS:
            remedy = f"On {host}, take that QoS off the port."
            return remedy, shell("ovs-vsctl clear Port", device, "qos")
        case enforcement.NO_OFFER:
            return host_commands.configure(agent, offers.BANDWIDTHS, f"{device}:EGRESS:INGRESS")
        case enforcement.OVERSOLD:
            remedy = f"Move a server off {host}, or give a port a smaller guarantee."
        case enforcement.NO_LEAST_RATE:
            remedy = "Move the server to a card with a least rate, or do without the minimum."
        case _:
            remedy = f"Mend that on {host}, or give its ports a policy without a minimum."
    return remedy, shell(_ANOTHER_POLICY, port_id)


def _unconfigured(agent: Row, lapse: Lapse) -> Finding:
    host, port_id = agent["host"], next(iter(lapse.port_ids), None)
    whose = f"the function of {_listed(lapse.port_ids)}" if port_id else "a free function"
    if lapse.kind == enforcement.CARD_REFUSAL:
        remedy = f"On {host}, see to the card's driver, or do without that setting."
        command = shell("ip -details link show dev", lapse.device)
    else:
        remedy = f"Compare its pci_slot with the agent's options on {host}."
        command = shell("openstack port show -c binding_profile", port_id or "PORT")
    cause = f"On {host}, {whose} is not set as it should be on {lapse.device}: {lapse.reason}."
    return Finding("function-unconfigured", WARNING, subject(agent), cause, remedy, command)
