"""Reads `vip_data.yaml` and plans a stack's virtual IPs: one port on each network."""

from functools import partial

from kaon.provision import addressing, document, ports, shapes
from kaon.provision.addressing import Claim
from kaon.provision.mistakes import Mistakes
from kaon.provision.plan import Job, Plan
from kaon.provision.shapes import Keys, ListOf, Record
from kaon.provision.site import CTLPLANE, STACK_TAG, Site, tag
from kaon.remote.cloud import Json

VIP_TAG = "tripleo_vip_net"

_VIP = Keys(
    "a VIP",
    {
        **dict.fromkeys(("network", "subnet", "name"), shapes.text),
        "ip_address": shapes.address(),
        "dns_name": shapes.dns_name,
    },
    ("network",),
    strict=False,  # as in TripleO
)


def read(mistakes: Mistakes) -> list[Record]:
    return shapes.read(ListOf(_VIP), document.load(mistakes), "the file", mistakes) or []


def plan(
    site: Site, stack: str, entries: list[Record], mistakes: Mistakes
) -> tuple[Plan, list[Claim]]:
    claims = _claims(site, stack, entries, mistakes)
    existing = site.ports(stack, [claim.network for claim in claims])
    own = [port for port in existing if tag(port, STACK_TAG) == stack and tag(port, VIP_TAG)]
    for claim in claims:
        # Heat's have no tags, but the same names.
        by_name = [p for p in existing if p["name"] == claim.name and claim.network.may_adopt(p)]
        claim.port = next((p for p in own + by_name if p["network_id"] == claim.network.id), None)
    claimed = {claim.port["id"] for claim in claims if claim.port}
    dropped = [port for port in own if port["id"] not in claimed]
    spoken_for = claimed | {port["id"] for port in dropped}
    claims = addressing.settle(claims, [p for p in existing if p["id"] not in spoken_for], mistakes)

    result = Plan()
    for port in dropped:
        addresses = ", ".join(ip["ip_address"] for ip in port["fixed_ips"])
        mistakes.warn(0, f"The VIP {port['name']} ({addresses}) goes: the file no longer lists it.")
    ports.plan_deletion(result, site, dropped)
    renamings: list[Job] = []
    for claim in claims:
        if claim.port and (fields := _renaming(claim, claim.port)):
            result.note("update", "port", claim.name, ", ".join(fields))
            renamings.append(partial(ports.update, site, claim, fields))
    ports.plan_claims(result, site, claims, existing)
    result.step("Renaming ports", renamings)
    return result, claims


def _claims(site: Site, stack: str, entries: list[Record], mistakes: Mistakes) -> list[Claim]:
    claims: dict[str, Claim] = {}
    for entry in entries:
        line = entry.line_of("network")
        name = site.proper_name(entry["network"], line, mistakes)
        if name in claims:
            first = claims[name].entry.line
            mistakes.warn(line, f"{name} also has a VIP on line {first}. This one counts.")
        if network := site.find(name, line, mistakes):
            default_name = f"{'control' if name == CTLPLANE else name}_virtual_ip"
            dns_name = entry.get("dns_name", "overcloud").lower().rstrip(".")
            tags = {STACK_TAG: stack, VIP_TAG: name}
            claims[name] = Claim(entry.get("name", default_name), dns_name, network, entry, tags)
    return list(claims.values())


def _renaming(claim: Claim, port: Json) -> Json:
    wanted = {"name": claim.name, "dns_name": claim.dns_name}
    return {key: value for key, value in wanted.items() if port[key] != value}
