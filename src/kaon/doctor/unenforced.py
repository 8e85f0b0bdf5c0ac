"""What was admitted and does not hold on the wire, by the word of the hosts or by their silence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from kaon.doctor import host_commands
from kaon.doctor.best_effort import another_policy
from kaon.doctor.findings import WARNING, Check, Cure, Finding, shell
from kaon.doctor.guaranteed import GuaranteedPort
from kaon.doctor.hosts import subject
from kaon.doctor.offers import offer_more
from kaon.networking.model import enforcement
from kaon.networking.model.agents import CHASSIS, OVS, SRIOV, Agent, Enforced, kind_for
from kaon.networking.model.enforcement import Lapse
from kaon.networking.model.hosts import Host
from kaon.networking.model.ports import ACTIVE
from kaon.networking.subjects.bandwidth import offers
from kaon.networking.subjects.bandwidth.requests import BANDWIDTH, CLASSES, RequestGroup
from kaon.settings import Settings
from kaon.wording import counted

CHECK: Check = "guarantee-unenforced"
NAMED_PORTS = 3

_EGRESS = CLASSES[BANDWIDTH]["egress"]


def check_functions(
    agents: list[Agent], ports: list[GuaranteedPort], settings: Settings
) -> Iterator[Finding]:
    names = {each.id: each.port.name for each in ports}
    for agent in agents:
        if agent.alive and agent.kind is SRIOV:
            for lapse in agent.enforcement.lapses:
                if lapse.kind == enforcement.NO_LEAST_RATE and lapse.port_ids:
                    affected = {key: names.get(key) for key in lapse.port_ids}
                    yield _lapsed(agent, lapse, affected, settings)
                else:
                    yield _unconfigured(agent, lapse)


def check_switches(
    ports: list[GuaranteedPort], hosts: dict[str, Host], settings: Settings
) -> Iterator[Finding]:
    by_host = defaultdict(list)
    for each in ports:
        is_running = each.port.status == ACTIVE and not each.is_moving
        if is_running and kind_for(each.port) is OVS and _egress(each):
            by_host[each.port.binding_host_id].append(each)
    for name, own in by_host.items():
        if (chassis := hosts[name].agents.get(CHASSIS)) and chassis.alive:
            yield from _on_switch(hosts[name], own, settings)


def notes(ports: list[GuaranteedPort]) -> Iterator[str]:
    """No finding, since no host could do better."""
    if count := sum(
        any(group.resources.keys() - {_EGRESS} for group in port.claimed) for port in ports
    ):
        yield (
            f"Admitted only, as no host enforces them: the minimums of ingress or of packet rate"
            f" of {counted(count, 'port')}."
        )


def _egress(port: GuaranteedPort) -> RequestGroup | None:
    return next((group for group in port.claimed if _EGRESS in group.resources), None)


def _on_switch(host: Host, ports: list[GuaranteedPort], settings: Settings) -> Iterator[Finding]:
    chassis = host.agents[CHASSIS]
    agent, word = host.agents.get(OVS, chassis), chassis.enforcement
    if word.by_agent and agent is chassis:
        word = Enforced()
    names = {each.id: each.port.name for each in ports}
    # A host that offers nothing for its tunnels cannot know what the server calls them.
    lapses = [
        replace(lapse, device=settings.tunnels_device) if lapse.device == "rp_tunnelled" else lapse
        for lapse in word.lapses
    ]
    unshaped, offloaded = defaultdict(list), defaultdict(list)
    for each in ports:
        if group := _egress(each):
            device = offers.device_for(agent, group.physnet, settings) or group.physnet
            if each.port.binding_vnic_type == "direct":
                offloaded[device].append(each.id)
            elif (word.rates or {}).get(each.id) != group.resources[_EGRESS] * 1000:
                unshaped[device].append(each.id)
    past_queues = "the card forwards an offloaded port's frames past the host's queues"
    lapses += [Lapse("offloaded", device, past_queues, ids) for device, ids in offloaded.items()]
    for lapse in lapses:
        if affected := {key: names[key] for key in lapse.port_ids if key in names}:
            yield _lapsed(agent, lapse, affected, settings)
    for device, ids in unshaped.items():
        reason, cure = _silence(agent, has_spoken=word.rates is not None)
        cause = _cause(agent, device, {key: names[key] for key in ids}, reason, "may not be")
        yield Finding(CHECK, WARNING, subject(agent), cause, *cure)


def _lapsed(
    agent: Agent, lapse: Lapse, names: Mapping[str, str | None], settings: Settings
) -> Finding:
    cause = _cause(agent, lapse.device, names, lapse.reason, "is not")
    return Finding(
        CHECK, WARNING, subject(agent), cause, *_remedy(agent, lapse, min(names), settings)
    )


def _cause(
    agent: Agent, device: str, names: Mapping[str, str | None], reason: str, verb: str
) -> str:
    """`names` are the ports', by ID."""
    ports = _listed([name or key for key, name in names.items()])
    return (
        f"On {agent.host}, the egress guarantee of {ports} {verb} enforced on {device}: {reason}."
    )


def _listed(ports: Sequence[str]) -> str:
    more = f" and {len(ports) - NAMED_PORTS:,} more" if len(ports) > NAMED_PORTS else ""
    return f"port{'s' * (len(ports) != 1)} {', '.join(sorted(ports)[:NAMED_PORTS])}{more}"


def _silence(agent: Agent, *, has_spoken: bool) -> tuple[str, Cure]:
    """The reason and the cure where no shaper answers for a guarantee."""
    host = agent.host
    if agent.kind is CHASSIS:
        return "no shaper runs there, and OVN by itself does not share out the offered rate", Cure(
            f"Run `kaon agent ovs` on {host}. It needs a token.",
            shell("kaon agent token issue -o host.ini --", host),
        )
    if has_spoken:
        reason = "its shaper has not taken it up"
        remedy = f"If this lasts, restart the agent on {host}."
    else:
        reason = "its agent does not say what it shapes, so it may be of an earlier release"
        remedy = f"On {host}, upgrade Kaon and restart the agent."
    return reason, Cure(remedy, host_commands.restart(OVS), host)


def _remedy(agent: Agent, lapse: Lapse, port_id: str, settings: Settings) -> Cure:
    host, device = agent.host, lapse.device
    match lapse.kind:
        case enforcement.FOREIGN_QDISC:
            remedy = f"On {host}, remove that qdisc, and whatever sets it up."
            return Cure(remedy, shell("tc qdisc del dev", device, "root"), host)
        case enforcement.FOREIGN_QOS:
            remedy = f"On {host}, take that QoS off the port."
            return Cure(remedy, shell("ovs-vsctl clear Port", device, "qos"), host)
        case enforcement.NO_OFFER:
            return offer_more(agent, offers.BANDWIDTHS, device, settings)
        case enforcement.OVERSOLD:
            remedy = f"Move a server off {host}, or give a port a smaller guarantee."
        case enforcement.NO_LEAST_RATE:
            remedy = "Move the server to a card with a least rate, or do without the minimum."
        case _:
            remedy = f"Mend that on {host}, or give its ports a policy without a minimum."
    return Cure(remedy, another_policy(port_id))


def _unconfigured(agent: Agent, lapse: Lapse) -> Finding:
    host, port_id = agent.host, next(iter(lapse.port_ids), None)
    whose = f"the function of {_listed(lapse.port_ids)}" if port_id else "a free function"
    if lapse.kind == enforcement.CARD_REFUSAL:
        remedy = f"On {host}, see to the card's driver, or do without that setting."
        cure = Cure(remedy, shell("ip -details link show dev", lapse.device), host)
    elif port_id:
        remedy = f"Compare its pci_slot with the agent's options on {host}."
        cure = Cure(remedy, shell("openstack port show -c binding_profile", port_id))
    else:
        cure = Cure(f"Check the card on {host}.", shell("ip link show dev", lapse.device), host)
    cause = f"On {host}, {whose} is not set as it should be on {lapse.device}: {lapse.reason}."
    return Finding("function-unconfigured", WARNING, subject(agent), cause, *cure)
