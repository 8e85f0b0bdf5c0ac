"""Plans the requests that turn the ports that exist into those that are claimed.

A port is made with its tags, and every later request leaves it recognisable. So a run may be
stopped anywhere, and the next one finds what is left to do.
"""

import hashlib
from collections.abc import Iterable
from functools import partial

from kaon.errors import ApiError, KaonError
from kaon.provision.addressing import Claim
from kaon.provision.mistakes import some
from kaon.provision.plan import Plan
from kaon.provision.site import STACK_TAG, Site, Tags, tag, with_tags
from kaon.remote.cloud import Json


def plan_deletion(plan: Plan, site: Site, ports: list[Json]) -> None:
    def delete(port_id: str) -> None:
        try:
            site.cloud.delete(f"ports/{port_id}")
        except ApiError as error:
            if error.status != 404:
                raise

    for port in ports:
        plan.note("delete", "port", port["name"] or port["id"], _addresses(port["fixed_ips"]))
    ids = [port["id"] for port in ports]
    if "kaon-bulk-delete" in site.extensions:
        plan.batches(
            "Deleting ports",
            lambda batch: site.cloud.post("kaon/delete-ports", {"ports": batch}),
            ids,
        )
    else:
        plan.step("Deleting ports", [partial(delete, port_id) for port_id in ids])


def plan_claims(plan: Plan, site: Site, claims: list[Claim], existing: list[Json]) -> None:
    moving = [claim for claim in claims if claim.port and claim.target]
    new = [claim for claim in claims if not claim.port]
    for claim in moving:
        plan.note("move", "port", claim.name, f"{_addresses(claim.held)} to {_target(claim)}")
    for claim in new:
        plan.note("create", "port", claim.name, _target(claim))
    _plan_tags(plan, site, claims)

    # Two hosts may swap addresses, so whoever is in another's way lets go first.
    wanted = {(c.target.id, c.fixed_ip) for c in (*moving, *new) if c.target}
    freeing = [
        partial(update, site, claim, {"fixed_ips": []})
        for claim in moving
        if any(
            wanted & {(ip["subnet_id"], ip["ip_address"]), (ip["subnet_id"], None)}
            for ip in claim.held
        )
    ]
    plan.step("Freeing addresses", freeing)
    macs = {port["mac_address"] for port in existing}
    for fixed in True, False:  # or a pool could hand out an address that the file names
        moves = [partial(_move, site, claim) for claim in moving if bool(claim.fixed_ip) == fixed]
        plan.step("Moving ports", moves, in_order=True)
        batch = [claim for claim in new if bool(claim.fixed_ip) == fixed]
        plan.batches("Creating ports", partial(_create, site, macs), batch)


def _plan_tags(plan: Plan, site: Site, claims: list[Claim]) -> None:
    stale = []
    for claim in claims:
        if not claim.port:
            continue
        before, after = set(claim.port["tags"]), set(with_tags(claim.port["tags"], claim.tags))
        if before != after:
            stale.append(partial(retag, site, claim.port, claim.tags))
            edits = [
                *(f"-{t}" for t in sorted(before - after)),
                *(f"+{t}" for t in sorted(after - before)),
            ]
            action = "tag" if tag(claim.port, STACK_TAG) else "adopt"
            plan.note(action, "port", claim.port["name"] or claim.name, " ".join(edits))
    plan.step("Tagging ports", stale)


def retag(site: Site, port: Json, tags: Tags) -> None:
    port["tags"] = with_tags(port["tags"], tags)
    site.cloud.put(f"ports/{port['id']}/tags", {"tags": port["tags"]})


def update(site: Site, claim: Claim, fields: Json) -> None:
    assert claim.port
    try:
        claim.port = site.cloud.put(f"ports/{claim.port['id']}", {"port": fields})["port"]
    except ApiError as error:
        raise KaonError(f"Cannot change port {claim.name}: {error}") from None


def _move(site: Site, claim: Claim) -> None:
    update(site, claim, {"fixed_ips": _request(claim)})
    claim.target = None


def _create(site: Site, macs_in_use: set[str], claims: list[Claim]) -> None:
    ports = [
        {
            "name": claim.name,
            "network_id": claim.network.id,
            "dns_name": claim.dns_name,
            "fixed_ips": _request(claim),
            "tags": with_tags((), claim.tags),
            **({} if (mac := _mac(claim)) in macs_in_use else {"mac_address": mac}),
        }
        for claim in claims
    ]
    try:
        created = site.cloud.post("ports", {"ports": ports})["ports"]
    except ApiError as error:
        rival = " Another run is making the same ports." * (error.kind == "MacAddressInUse")
        raise KaonError(
            f"Cannot create the ports {some((c.name for c in claims), 2)}: {error}{rival}"
            " Run the command again to go on."
        ) from None
    for claim, port in zip(claims, created, strict=True):
        claim.port, claim.target = port, None
        if not port["tags"]:  # Neutron drops them, unless a driver that is off by default is on
            retag(site, port, claim.tags)


def _mac(claim: Claim) -> str:
    """The same each time, so that the server refuses a port that two runs make at once."""
    seed = f"{claim.tags[STACK_TAG]} {claim.network.id} {claim.name}"
    return f"fa:{hashlib.sha256(seed.encode()).digest()[:5].hex(':')}"


def _request(claim: Claim) -> list[Json]:
    assert claim.target
    return [
        {"subnet_id": claim.target.id} | ({"ip_address": claim.fixed_ip} if claim.fixed_ip else {})
    ]


def _target(claim: Claim) -> str:
    assert claim.target
    return claim.fixed_ip or f"an address of {claim.target.name}"


def _addresses(fixed_ips: Iterable[Json]) -> str:
    return ", ".join(ip["ip_address"] for ip in fixed_ips) or "no address"
