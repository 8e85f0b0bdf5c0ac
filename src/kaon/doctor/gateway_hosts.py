"""How a cloud gets one more host that can carry a gateway."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kaon.doctor import host_commands, hosts
from kaon.doctor.findings import Cure
from kaon.networking.model.agents import CHASSIS, GATEWAY_AGENT, OVS
from kaon.networking.model.chassis_options import GATEWAY, ZONES, CmsOptions
from kaon.networking.model.hosts import Host
from kaon.networking.subjects.routers import scheduling
from kaon.networking.subjects.zones import within


def one_more(known: Mapping[str, Host], hints: Sequence[str], physnet: str | None) -> Cure:
    """It takes the host that needs the least change."""
    present = (host.agents[CHASSIS] for host in known.values() if CHASSIS in host.agents)
    usable = [chassis for chassis in present if chassis.alive and chassis.admin_state_up]
    usable.sort(key=lambda each: (bool(each.zones) and each.zones.isdisjoint(hints), each.host))
    cabled = scheduling.reaching(usable, {physnet})
    serving = {each.id for each in within(hints, usable) if each.agent_type == GATEWAY_AGENT}
    setting = f"{GATEWAY} and {ZONES}={hints[0]}" if hints else GATEWAY
    advice = f"Set {setting} on another host{f' that maps {physnet}' if physnet else ''}"
    for chassis in usable:
        if chassis.id in cabled and chassis.id not in serving:
            options = host_commands.options_of(chassis)
            zones = (*options.zones, *(hints[:1] if chassis.zones.isdisjoint(hints) else ()))
            command = host_commands.set_options(replace(options, is_gateway=True, zones=zones))
            return Cure(f"{advice}. This is for {chassis.host}.", command, chassis.host)
    for chassis in usable:
        if physnet and chassis.id in serving and chassis.id not in cabled:
            return hosts.map_physnet(known[chassis.host].agents.get(OVS, chassis), physnet)
    entry = CmsOptions(is_gateway=True, zones=tuple(hints[:1])).text
    command = host_commands.add_to_switch(host_commands.CMS_OPTIONS, entry)
    return Cure(f"{advice}. There is none, so add one, and run this there.", command)
