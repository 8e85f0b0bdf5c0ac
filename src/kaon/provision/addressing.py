"""Decides where each port's address comes from, and proves beforehand that all of them fit."""

from collections import defaultdict
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

from kaon.provision.mistakes import Mistakes, choices, some
from kaon.provision.network_file import MODE_KEYS, host_range, pool_range
from kaon.provision.shapes import Record
from kaon.provision.site import STACK_TAG, Network, Site, Subnet, Tags, tag
from kaon.remote.cloud import Json
from kaon.rest.values import quote
from kaon.wording import counted

ADDRESS_KEYS = ("fixed_ip", "ip_address")  # a node's, and a VIP's


class Address(NamedTuple):
    ip: str
    subnet: Subnet


@dataclass(eq=False)
class Claim:
    """A port that the file asks for."""

    name: str
    dns_name: str
    network: Network
    entry: Record
    tags: Tags
    port: Json | None = None  # the one that exists, and after the run the one that was made
    given: bool = False  # the operator made it, so only its tags may change
    physical_networks: frozenset[str] = frozenset()  # where its node is cabled, if that is known
    target: Subnet | None = None  # where it gets a new address; None if it keeps its own

    @property
    def fixed_ip(self) -> str | None:
        return self.entry.get("fixed_ip") or self.entry.get("ip_address")

    @property
    def held(self) -> list[Json]:
        return self.port["fixed_ips"] if self.port else []

    def address(self, site: Site) -> Address:
        """Before the run, a port that is to get one from a pool has a stand-in."""
        if self.target:
            cidr = self.target.cidr
            stand_in = str(type(cidr.network_address)(host_range(cidr)[-1]))
            return Address(self.fixed_ip or stand_in, self.target)
        held = [Address(ip["ip_address"], site.subnets[ip["subnet_id"]]) for ip in self.held]
        asked = (self.fixed_ip, self.entry.get("subnet"))
        return min(held, key=lambda a: (a.ip != asked[0], a.subnet.name != asked[1]))


def settle(claims: list[Claim], others: list[Json], mistakes: Mistakes) -> list[Claim]:
    """Sets each `target`, and returns the claims that have or can get an address.

    `others` are the ports that nobody claims and that stay.
    """
    sound = [claim for claim in claims if _choose(claim, mistakes)]
    staying = [*others, *(claim.port for claim in claims if claim.port and not claim.target)]
    holders: dict[str, dict[str, str]] = defaultdict(dict)
    for port in staying:
        stack = tag(port, STACK_TAG)
        owner = f" of stack {stack}" if stack else ""
        for ip in port["fixed_ips"]:
            holders[ip["subnet_id"]][ip["ip_address"]] = (
                f"held by port {port['name'] or port['id']}{owner}"
            )
    waiting: dict[Subnet, list[Claim]] = defaultdict(list)
    for claim in sound:
        if claim.target and claim.fixed_ip:
            _take(claim, claim.fixed_ip, holders[claim.target.id], mistakes)
        elif claim.target and not _derives_addresses(claim.target):
            waiting[claim.target].append(claim)
    for subnet, queue in waiting.items():
        _check_room(subnet, queue, holders[subnet.id], mistakes)
    return sound


def _choose(claim: Claim, mistakes: Mistakes) -> bool:
    entry, network = claim.entry, claim.network
    if entry.refused(*ADDRESS_KEYS, "subnet"):
        return False
    allowed = network.subnets
    if name := entry.get("subnet"):
        allowed = [subnet for subnet in allowed if name in (subnet.name, subnet.id)]
        if not allowed:
            remedy = choices(name, {subnet.name for subnet in network.subnets})
            message = f"The network {network.name} has no subnet {quote(name)}. {remedy}"
            mistakes.error(entry.line_of("subnet"), message)
            return False
    if claim.fixed_ip:
        keeps = any(ip["ip_address"] == claim.fixed_ip for ip in claim.held)
    else:
        keeps = any(ip["subnet_id"] == subnet.id for ip in claim.held for subnet in allowed)
    if keeps:
        return True
    if claim.given:
        held = some(ip["ip_address"] for ip in claim.held) or "no address"
        message = f"The port has {held}, which is not what this entry needs. Change one of them."
        mistakes.error(entry.line_of("port"), message)
    elif claim.fixed_ip:
        claim.target = _subnet_of(claim, claim.fixed_ip, allowed, mistakes)
    else:
        claim.target = _only_subnet(claim, allowed, mistakes)
    return claim.target is not None


def _subnet_of(claim: Claim, ip: str, named: list[Subnet], mistakes: Mistakes) -> Subnet | None:
    address, subnets = ip_address(ip), claim.network.subnets
    line = claim.entry.line_of(*ADDRESS_KEYS)
    subnet = next((subnet for subnet in subnets if address in subnet.cidr), None)
    if subnet is None or int(address) not in host_range(subnet.cidr):
        blocks = some(str(subnet.cidr) for subnet in subnets)
        mistakes.error(
            line, f"{ip} is no host's address on {claim.network.name}. Use one of {blocks}."
        )
    elif ip == subnet.gateway:
        mistakes.error(line, f"{ip} is the gateway of {subnet.name}. Use another address.")
    elif _derives_addresses(subnet):
        mistakes.error(line, f"{subnet.name} derives addresses from MACs. Name only the subnet.")
    else:
        if subnet not in named:
            mistakes.warn(line, f"{ip} lies in {subnet.name}, not {named[0].name}. It counts.")
        return subnet
    return None


def _only_subnet(claim: Claim, allowed: list[Subnet], mistakes: Mistakes) -> Subnet | None:
    allowed = [s for s in allowed if s.physical_network in claim.physical_networks] or allowed
    # TripleO's Wallaby gave the two families of one entry the same name.
    names = list(dict.fromkeys(subnet.name for subnet in allowed))
    if len(names) == 1:
        return allowed[0]
    network = claim.network.name
    mistakes.error(
        claim.entry.line,
        f"The network {network} has several subnets. List it with a `subnet`: {some(names)}."
        if names
        else f"The network {network} has no subnet. Add one with `kaon provision networks`.",
    )
    return None


def _derives_addresses(subnet: Subnet) -> bool:
    return any(subnet.fields[key] in ("slaac", "dhcpv6-stateless") for key in MODE_KEYS)


def _take(claim: Claim, ip: str, holders: dict[str, str], mistakes: Mistakes) -> None:
    line = claim.entry.line_of(*ADDRESS_KEYS)
    if ip in holders:
        message = f"{claim.name} cannot have {ip}: it is {holders[ip]}. Use another address."
        mistakes.error(line, message, "duplicate")
    else:
        holders[ip] = f"given to {claim.name} on line {line}"


def _check_room(
    subnet: Subnet, queue: list[Claim], taken: dict[str, str], mistakes: Mistakes
) -> None:
    pools = [pool_range(pool) for pool in subnet.fields["allocation_pools"]]
    numbers = (int(ip_address(ip)) for ip in taken)
    free = sum(pool.stop - pool.start for pool in pools)
    free -= sum(number in pool for number in numbers for pool in pools)
    if len(queue) > free:
        mistakes.error(
            queue[free].entry.line,
            f"The pools of subnet {subnet.name} ({subnet.cidr}) have"
            f" {counted(free, 'free address')} for {counted(len(queue), 'port')}, and run out at"
            f" {queue[free].name}. Widen its allocation_pools, or give a fixed_ip outside them.",
        )
