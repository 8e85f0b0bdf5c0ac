"""Writes docs/api.md from the Networking API's declarations: python scripts/api_reference.py"""

import json
import textwrap
from collections import defaultdict
from pathlib import Path

import msgspec
from sqlalchemy import false

from kaon.networking.api import extensions, port_filters
from kaon.networking.api.assembly import PREFIX, RESOURCES
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.ports import MAX_FIXED_IPS, MAX_GROUPS
from kaon.networking.api.rbac_policies import RBAC_POLICY_RESOURCE
from kaon.networking.api.scheduler import MAX_PORTS
from kaon.networking.crud import absent, filters, inputs, tags
from kaon.networking.crud.resource import MAX_BULK, MAX_ENTRIES
from kaon.networking.crud.routes import routes_for
from kaon.networking.model.objects import is_callers
from kaon.networking.model.port_forwardings import MAX_FORWARDED_PORTS, MAX_FORWARDINGS
from kaon.networking.operations import port_bindings, router_ports
from kaon.networking.operations.router_gateways import MAX_GATEWAYS
from kaon.networking.operations.router_interfaces import MAX_INTERFACES
from kaon.networking.operations.trunks import MAX_SUBPORTS_IN_BULK
from kaon.networking.subjects.bandwidth.claims import MAX_GUARANTEED
from kaon.networking.subjects.ports import addresses, dhcp_options
from kaon.networking.subjects.security.address_groups import MAX_ADDRESSES
from kaon.networking.subjects.security.default_rules import MAX_FIRST_RULES
from kaon.networking.subjects.segments.ids import MAX_SEGMENTS
from kaon.networking.subjects.subnet_pools.pools import MAX_PREFIXES
from kaon.networking.subjects.subnets import (
    MAX_AUTOCONFIGURED,
    MAX_PARTS_PER_NETWORK,
    MAX_PEER_ROUTES,
    MAX_PER_NETWORK,
)
from kaon.rest import body, transfers
from kaon.rest.policy import ANYONE
from kaon.server.app import apis
from kaon.settings import Settings
from kaon.store.database import Database

PAGE = Path(__file__).resolve().parents[1] / "docs/api.md"
UNOPENED = "sqlite:///unopened.db"  # building the route table makes no connection

OPENING = f"""\
# Networking API

<!-- Generated from the declarations in src/kaon. Run: python scripts/api_reference.py -->

Kaon serves OpenStack's Networking API under `{PREFIX}`. Requests carry a token from
[Identity](identity.md) in `X-Auth-Token`, and bodies are JSON. Every resource works alike:

| To | Send |
|---|---|
| Create | `POST {PREFIX}/ports` with `{{"port": {{...}}}}` |
| Create many, all or none | `POST {PREFIX}/ports` with `{{"ports": [{{...}}, {{...}}]}}` |
| List, show | `GET {PREFIX}/ports`, `GET {PREFIX}/ports/ID` |
| Update | `PUT {PREFIX}/ports/ID` with `{{"port": {{...}}}}`, giving only what changes |
| Delete | `DELETE {PREFIX}/ports/ID` |
| Filter | `?name=a&name=b&status=DOWN`: any value of each name. An unknown name is a 400 |
| Find recent changes | `?changed_since=2030-01-01T00:00:00Z`, where there is an `updated_at` |
| Choose fields | `?fields=id&fields=name` |
| Sort | `?sort_key=name&sort_dir=asc`, in pairs. Ties, and unsorted lists, go by `id` |
| Page | `?limit=100&marker=LAST_ID`, and `page_reverse=true` to go back; or follow `ports_links` |
| Run an action | `PUT {PREFIX}/routers/ID/add_router_interface` |
| Write only if unchanged | `If-Match: revision_number=7`. Another revision is a 412 |
| Tag | `GET`, `PUT` (replace), `POST` (add) or `DELETE` on `{PREFIX}/ports/ID/tags`; \
`GET`, `PUT` or `DELETE` on `.../tags/TAG` |
| Filter by tags | `?tags=a,b`, `tags-any`, `not-tags`, `not-tags-any` |

Where a path below has hyphens in its collection's name, underscores work too.

## Errors

A request that fails changes nothing. Its body names the cause, as in
`{{"NeutronError": {{"type": "PortNotFound", "message": "...", "detail": ""}}}}`.

| Status | Meaning |
|---|---|
| 400 | The input is malformed, unknown, read-only or inconsistent |
| 401 | The token is missing or invalid. This body has Keystone's shape |
| 403 | Policy forbids it. The message says who may |
| 404 | The object does not exist, or is not the caller's to see |
| 409 | It conflicts with what exists: in use, taken, exhausted or over quota |
| 412 | `If-Match` names another revision |
| 408 | The body [did not arrive in time](limits.md#slow-clients) |
| 413 | The body is too large |
| 429 | [Too many requests wait](limits.md#turns) |
| 503 | No segment ID is left, or the database is away. If it went during the commit, the \
message says so, and the change may have been made |
"""

LEGEND = """\
## Reading the tables

`admin`, `service` and `reader` are roles in any project. A `project member` has that role in the
object's project, and a `network owner` has it in the network's. Whoever may update an object may
also change its tags and run its actions.

**Create** and **Update** say who may set a field: *yes*, or *anyone*, is whoever may write the
object, and a blank is nobody. Giving the default at create needs no right. **Query** says whether
lists can be filtered and sorted on it.

Policies have Neutron's names, such as `create_port` and `create_port:fixed_ips`. Those of Kaon's
own routes start with `kaon_`. A 403 gives the name of the one that refused.

**Accepted and dropped** lists the fields of extensions that Kaon lacks, each with the value that
asks for nothing. That value, or null, may be sent at create and update. Any other is a 400.

These fields mean the same wherever a resource lists them as common:
"""

COMMON = "id name description project_id tenant_id tags created_at updated_at revision_number"
FIELD_COLUMNS = ("Field", "Meaning", "Default", "Create", "Update", "Query")

# Routes declare no description. Each that no resource accounts for needs one here.
OTHER_ROUTES = {
    "/": "The API's versions",
    "/healthz": "[Ready or degraded](monitoring.md#health); 503 without the database",
    "/healthcheck": "The same for a balancer that was set up for Neutron",
    PREFIX: "The resources",
    f"{PREFIX}/extensions": "The extensions below",
    f"{PREFIX}/extensions/{{alias}}": "One extension",
    f"{PREFIX}/floatingip-pools": "The subnets that floating IPs can come from",
    f"{PREFIX}/qos/rule-types": "The kinds of QoS rule",
    f"{PREFIX}/qos/rule-types/{{type}}": "One kind, with its parameters",
    f"{PREFIX}/quotas": "The projects that have quotas of their own",
    f"{PREFIX}/quotas/tenant": "The caller's project",
    f"{PREFIX}/quotas/{{id}}": "A project's quotas. Only admin and service see another project's",
    f"{PREFIX}/quotas/{{id}}/default": "The quotas that it has by default",
    f"{PREFIX}/quotas/{{id}}/details": "Its quotas, with their use",
    f"{PREFIX}/auto-allocated-topology/{{id}}": (
        "A project's [network on demand](nova.md#a-network-on-demand), which the first GET makes"
    ),
    f"{PREFIX}/security-groups-default-statefulness": (
        "Whether new security groups are [`stateful`](ports.md#filtering), by `project_id`"
    ),
    f"{PREFIX}/security-groups-default-statefulness/{{id}}": "One such setting",
    f"{PREFIX}/availability_zones": "The [zones](gateway-hosts.md) that hosts say they are in",
    f"{PREFIX}/log/loggable-resources": "What can be [logged](logging.md): security groups",
    f"{PREFIX}/service-providers": "What provides each service. There is one: OVN, for routing",
    f"{PREFIX}/routers/{{id}}/l3-agents": (
        "Its [hosts](gateway-hosts.md#moving-a-router), best first, with `ha_chassis_priority`."
        " DELETE lets Kaon choose them again"
    ),
    f"{PREFIX}/agents/{{id}}/l3-routers": (
        "The routers that a host may carry. POST takes `router_id` and `ha_chassis_priority`"
    ),
    f"{PREFIX}/agents/{{id}}/l3-routers/{{router_id}}": (
        "One of them. PUT takes `ha_chassis_priority`"
    ),
    f"{PREFIX}/networks/{{id}}/dhcp-agents": "Empty, since OVN answers DHCP on every host",
    f"{PREFIX}/agents/{{id}}/dhcp-networks": "Empty, since no agent serves DHCP",
    f"{PREFIX}/ports/{{id}}/bindings": (
        "A port's [bindings](nova.md#bindings); a new one is inactive"
    ),
    f"{PREFIX}/ports/{{id}}/bindings/{{host}}": "Its binding to one host",
    f"{PREFIX}/ports/{{id}}/bindings/{{host}}/activate": "Makes that one the port's own",
    f"{PREFIX}/trunks/{{id}}/get_subports": "A trunk's `sub_ports`",
    f"{PREFIX}/kaon/hosts/{{host}}/agents/{{kind}}": (
        "The `report` of a host's `ovs` or `sriov` agent"
    ),
    f"{PREFIX}/kaon/hosts/{{host}}/devices": "How the host's virtual functions should be set",
    f"{PREFIX}/kaon/hosts/{{host}}/southbound": "Where the host finds OVN's southbound database",
    f"{PREFIX}/kaon/hosts/{{host}}/certificates": (
        "Signs the host's `certificate` for that database"
    ),
    f"{PREFIX}/kaon/caller": (
        "The project of the token, and whether it has the role `admin` or `service`"
    ),
    f"{PREFIX}/kaon/topology": "A `page` of routers and networks that fit a `search`",
    f"{PREFIX}/kaon/port-search": (
        "A `page` of ports that fit a `search` and a `state`, or their counts `group_by` a field"
    ),
    f"{PREFIX}/kaon/host-usage": (
        "Each host's ports, and each NIC's bandwidth in Placement. With `nic_id`, who holds it"
    ),
    f"{PREFIX}/kaon/search": "Objects of every kind that fit a `search`, or a `page` of one `type`",
    f"{PREFIX}/kaon/range-usage": "How many IDs each segment range can give out, and has given",
    f"{PREFIX}/kaon/ovn-status": "The controller's leader, lag, drift and refused objects",
    f"{PREFIX}/kaon/ovn-diff": "How OVN differs from the database",
    f"{PREFIX}/kaon/findings": "What [is wrong](troubleshooting.md), in all or for `port_id`",
    f"{PREFIX}/kaon/repairs": "Carries out a finding's `repair`, if it still holds",
    f"{PREFIX}/kaon/trace": "The path from `source` to `destination`, of a ping, `tcp` or `udp`",
    f"{PREFIX}/kaon/delete-ports": "Deletes up to 1,000 `ports`, all or none",
    f"{PREFIX}/kaon/schedule": "Binds `ports` to one host that can keep their guarantees",
}

LIMITS = {
    "Request body, MiB": transfers.MAX_BYTES // 2**20,
    "Request body without a token, KiB": transfers.SMALL_BYTES // 2**10,
    "Levels of nesting in a body": body.MAX_DEPTH,
    "Objects in a bulk create": MAX_BULK,
    "Routers or floating IPs in a bulk create": router_ports.MAX_BULK,
    "Port forwardings of a project": MAX_FORWARDINGS,
    "External ports that a project forwards": MAX_FORWARDED_PORTS,
    "RBAC policies in a bulk create": RBAC_POLICY_RESOURCE.max_bulk,
    "Entries in all the lists of a bulk create, such as `tags` and `addresses`": MAX_ENTRIES,
    "Segments in a bulk create of networks": NETWORK_RESOURCE.by_name["segments"].max_entries,
    "Extra DHCP options in a bulk create of ports": dhcp_options.MAX_IN_BULK,
    "Subports in a bulk create of trunks": MAX_SUBPORTS_IN_BULK,
    "Default rules that a bulk create of security groups copies": MAX_FIRST_RULES,
    "Ports with a guarantee that a bulk create binds": MAX_GUARANTEED,
    "Addresses that a bulk create of ports or SLAAC subnets gives out": addresses.MAX_ADDRESSES,
    "Subnets on segments in a bulk create, times all their network's subnets": MAX_PEER_ROUTES,
    "Tags on an object": tags.MAX_TAGS,
    "Segments given for a network": MAX_SEGMENTS,
    "Subnets of a network": MAX_PER_NETWORK,
    "SLAAC or stateless subnets of a network": MAX_AUTOCONFIGURED,
    "Allocation pools and service types of a network's subnets": MAX_PARTS_PER_NETWORK,
    "Prefixes of a subnet pool, or of an address scope's pools": MAX_PREFIXES,
    "DNS servers of a subnet, unless configured": Settings.max_dns_nameservers,
    "Host routes of a subnet, unless configured": Settings.max_host_routes,
    "Fixed IPs of a port": MAX_FIXED_IPS,
    "Security groups of a port": MAX_GROUPS,
    "Extra DHCP options of a port": dhcp_options.MAX_OPTIONS,
    "Allowed address pairs of a port, unless configured": Settings.max_address_pairs,
    "Inactive bindings of a port": port_bindings.MAX_INACTIVE,
    "Address substrings in a port filter": port_filters.MAX_SUBSTRINGS,
    "Interfaces of a router": MAX_INTERFACES,
    "Gateways of a router": MAX_GATEWAYS,
    "Routes of a router, unless configured": Settings.max_routes,
    "Ports scheduled together": MAX_PORTS,
    "Addresses given for an address group": MAX_ADDRESSES,
}


def page():
    common = [
        field_row(NETWORK_RESOURCE, NETWORK_RESOURCE.by_name[name]) for name in COMMON.split()
    ]
    overview = ("Resource", "Create", "Update", "Delete")
    blocks = [
        OPENING,
        "## Limits",
        table(("What", "At most"), ((what, f"{most:,}") for what, most in LIMITS.items())),
        LEGEND,
        table(FIELD_COLUMNS, common),
        "## Resources, and who may write them",
        table(overview, map(overview_row, RESOURCES)),
        *(block for resource in RESOURCES for block in section(resource, common)),
        "## Other routes",
        table(("Path", "Methods", "What"), other_routes()),
        "## Extensions",
        table(("Alias", "Name", "What"), aliases()),
    ]
    return "\n\n".join(block.strip() for block in blocks) + "\n"


def overview_row(resource):
    operations = resource.create, resource.update, resource.delete
    link = f"[{resource.name}](#{resource.name})"
    return link, *(operation.policy.who if operation else "" for operation in operations)


def section(resource, common):
    rows = [field_row(resource, field) for field in resource.fields]
    facts = {
        "Path": f"`{PREFIX}{resource.paths[0]}`",
        "Keys in bodies": resource.wrapper and quoted([resource.member, resource.collection]),
        "Seen by": seen_by(resource),
        "Actions": quoted(action.name for action in resource.actions),
        "More filters": quoted(n for n in resource.extra_filters if n not in resource.by_name),
        "Accepted and dropped": quoted(
            f"{name}: {json.dumps(field.anyway)}"
            for name, field in absent.FIELDS.get(resource.name, {}).items()
        ),
        "Common fields": ", ".join(row[0] for row in common if row in rows),
    }
    yield f"### {resource.name}"
    yield wrap(resource.about)
    yield "\n".join(wrap(f"- {name}: {fact}", "  ") for name, fact in facts.items() if fact)
    if own := [row for row in rows if row not in common]:
        yield table(FIELD_COLUMNS, own)


def seen_by(resource):
    table = resource.table
    if table.visible is false():
        return table.sees_all.who
    opened = "" if table.visible.compare(is_callers(table.sql)) else " or has access to"
    return f"{table.sees_all.who}; a project's readers see those that it owns{opened}"


def field_row(resource, field):
    def who(verb):
        text = resource.rule(verb, field.name).who if resource.can(verb, field) else ""
        return "yes" if text == ANYONE.who else text

    hidden = "" if field.read is ANYONE else f" Shown to: {field.read.who}."
    parts = (f" `{part}`: {rule.who}." for part, rule in field.parts.items() if rule is not ANYONE)
    guard = f" At create: {field.guard.who}." if field.guard else ""
    query = ["filter"] if field.name in filters.available(resource) else []
    query += ["sort"] if filters.expression(resource, field) is not None else []
    return (
        f"`{field.name}`",
        field.about + "".join(parts) + guard + hidden,
        default_of(resource, field),
        who("create"),
        who("update"),
        ", ".join(query),
    )


def default_of(resource, field):
    if not resource.can("create", field) or field.name in ("project_id", "tenant_id"):
        return ""
    defaults = inputs.defaults(resource.create.draft)
    if field.attribute not in defaults:
        return "required"
    # None often stands for "Kaon chooses", which the field's meaning explains.
    default = defaults[field.attribute]
    return "" if default in (msgspec.UNSET, None) else f"`{json.dumps(default)}`"


def other_routes():
    covered = {PREFIX + r.path for resource in RESOURCES for r in routes_for(None, resource)}
    found = defaultdict(lambda: defaultdict(list))
    for api in apis(Database(UNOPENED), Settings()):
        if api.prefix in ("", PREFIX, "/healthz", "/healthcheck"):
            for route in api.routes:
                found[api.prefix + route.path or "/"][route.policy.who].append(route.method)
    for path in sorted(found.keys() - covered):
        if "_" in path and path.replace("_", "-") in found:
            continue
        if path not in OTHER_ROUTES:
            raise SystemExit(f"Describe {path} in OTHER_ROUTES of scripts/api_reference.py.")
        methods = "; ".join(f"{', '.join(names)}: {who}" for who, names in found[path].items())
        yield f"`{path}`", methods, OTHER_ROUTES[path]


def aliases():
    optional = {
        alias: (name, f"{what}, unless `[kaon] segment_range_api` is off")
        for alias, (name, what) in extensions.RANGE_ALIASES.items()
    }
    return [
        (f"`{alias}`", *rest) for alias, rest in sorted((extensions.ALIASES | optional).items())
    ]


def table(columns, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(columns), "|---" * len(columns) + "|", *map(line, rows)])


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


def wrap(text, indent=""):
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page())
