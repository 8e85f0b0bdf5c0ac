"""Files of the kinds that operators write."""

import pytest

from tests.api.helpers import grant, unique
from tests.dashboard.asking import found
from tests.support import routers
from tests.support.client import path_of

HOST, VLAN = "binding:host_id", "provider:segmentation_id"


def ids(items):
    return {item["id"] for item in items}


@pytest.fixture(scope="module")
def shared(server):
    owner = server.project("member")
    network = owner.network("10.0.0.0/24")
    server.admin.update("network", network, shared=True)
    yield network
    for port in server.admin.list("port", network_id=network["id"]):
        server.admin.delete("port", port)
    server.admin.delete("network", network)


def test_an_action_is_kept_for_admins(governed, admin, member):
    network = member.network()
    governed.by({"create_network": "rule:admin_only"})
    refused = governed(member).post("network")
    assert refused.refusal == (403, "PolicyNotAuthorized")
    assert refused.message.startswith("create_network is disallowed by policy")
    assert governed(member).post("network", mtu="many").status == 400  # first, as in Neutron
    assert governed(admin).post("network").status == 201
    assert governed(member).put("network", network, name="still mine").status == 200


def test_address_pairs_on_a_shared_network_need_the_field_and_its_parts(governed, member, shared):
    port, pairs = member.port(shared), [{"ip_address": "10.0.0.200"}]
    name = "update_port:allowed_address_pairs"
    governed.by({name: "rule:owner"})
    refused = governed(member).put("port", port, allowed_address_pairs=pairs)
    assert refused.message.startswith(f"{name}:ip_address is disallowed")
    governed.by({name: "rule:owner", f"{name}:ip_address": "rule:owner and rule:shared"})
    assert governed(member).put("port", port, allowed_address_pairs=pairs).status == 200
    pairs[0]["mac_address"] = "fa:16:3e:00:00:01"
    assert governed(member).put("port", port, allowed_address_pairs=pairs).status == 403


def test_guests_may_choose_an_address_but_not_drain_the_subnet(governed, member, shared):
    governed.by({"create_port:fixed_ips:ip_address": "rule:shared", "create_port:fixed_ips": "@"})
    wanted = [{"ip_address": f"10.0.0.{n}"} for n in range(100, 109)]
    assert member.post("port", network_id=shared["id"], fixed_ips=wanted[:1]).status == 403
    assert governed(member).post("port", network_id=shared["id"], fixed_ips=wanted).status == 403
    assert (
        governed(member).port(shared, fixed_ips=wanted[:1])["fixed_ips"][0].items()
        > wanted[0].items()
    )


def test_a_gateways_parts_have_rules_at_update_and_in_actions(governed, admin, member):
    outside = admin.network("172.16.0.0/24")
    admin.create("rbac_policy", grant("network", outside, member.project_id, "access_as_external"))
    router, gateway = member.create("router"), {"network_id": outside["id"], "enable_snat": False}
    add = path_of("router", router["id"], "add_external_gateways")
    governed.by({"update_router:external_gateway_info:enable_snat": "rule:admin_or_owner"})
    client = governed(member)
    assert client.request("PUT", add, {"router": {"external_gateways": [gateway]}}).status == 403
    assert client.update("router", router, external_gateway_info=gateway)["enable_snat"] is False


def test_a_rule_reads_the_value_that_is_asked_for_or_else_the_stored_one(governed, member):
    governed.by(
        {
            "create_network:provider:network_type": "field:networks:provider:network_type=geneve",
            "update_network": "not field:networks:name=~^locked",
            "delete_network": "not field:networks:provider:network_type=geneve",
        }
    )
    client = governed(member)
    assert client.post("network", {"provider:network_type": "vxlan"}).status == 403
    network = client.create("network", {"provider:network_type": "geneve"})
    assert client.put("network", network, name="locked").status == 403
    assert client.put("network", network, description="free").status == 200
    member.update("network", network, name="locked")
    assert client.put("network", network, description="not now").status == 403
    assert client.remove("network", network).status == 403


@pytest.mark.parametrize("owner", ["tenant_id:%(network:tenant_id)s", "rule:network_owner"])
def test_a_networks_owner_is_found_through_the_port(governed, admin, member, stranger, owner):
    network = member.network()
    admin.create("rbac_policy", grant("network", network, stranger.project_id))
    port = stranger.port(network)
    governed.by({"update_port": owner})
    assert governed(stranger).put("port", port, name="a").status == 403
    assert governed(member).put("port", port, name="a").status == 200


def test_a_field_is_shown_on_the_objects_that_its_rule_allows(governed, member, shared):
    own = member.network()
    governed.by({f"get_network:{VLAN}": "rule:admin_or_owner"})
    client = governed(member)
    listed = client.list("network", id=[own["id"], shared["id"]])
    assert {n["id"]: VLAN in n for n in listed} == {own["id"]: True, shared["id"]: False}
    assert VLAN in client.create("network")
    assert "provider:network_type" not in client.show("network", own)


def test_a_filter_matches_only_where_its_field_is_shown(governed, admin, member, stranger):
    network, host = member.network(), unique()
    admin.create("rbac_policy", grant("network", network, stranger.project_id))
    ports = [client.port(network) for client in (member, stranger)]
    for port in ports:
        admin.update("port", port, {HOST: host})
    governed.by({f"get_port:{HOST}": "rule:admin_or_owner"})
    client = governed(member)
    assert ids(client.list("port")) == ids(ports)
    assert ids(client.list("port", {HOST: host})) == {ports[0]["id"]}
    assert client.request("GET", f"/v2.0/ports?sort_key={HOST}&sort_dir=asc").status == 403
    groups = client.request("GET", f"/v2.0/kaon/port-search?group_by={HOST}").ok()["groups"]
    assert groups == [{"value": host, "ports": 1, "active": 0}]


def test_hidden_objects_leave_no_gap_in_a_page_and_no_trace_in_the_dashboard(governed, member):
    network = member.network("10.1.0.0/24")
    owners = ["compute:nova", "network:secret"] * 3
    ports = [member.port(network, device_owner=owner, device_id="find-me") for owner in owners]
    governed.by({"get_port": "rule:owner and not rule:network_device", "get_subnet": "!"})
    client = governed(member)
    assert ids(client.list("port", limit=3)) == ids(ports[::2])
    assert client.request("GET", path_of("port", ports[1]["id"])).status == 404
    assert client.request("GET", "/v2.0/kaon/port-search?search=find-me").ok()["total"] == 3
    contents = client.request("GET", f"/v2.0/kaon/topology?search={network['id']}").ok()["contents"]
    assert contents == {network["id"]: {"cidrs": [], "ports": 3, "active": 0}}
    governed.by({"get_port:device_id": "rule:admin_only"})
    assert client.request("GET", "/v2.0/kaon/port-search?search=find-me").ok()["total"] == 0


def test_the_search_matches_no_object_and_no_field_that_a_file_hides(
    governed, admin, member, stranger
):
    outside, inside = routers.external(admin, "198.18.9.0/24"), member.network("10.6.0.0/24")
    router = routers.new_router(member, routers.gateway(outside), inside=[inside])
    pairs = [{"ip_address": "10.66.0.1"}, {"ip_address": "10.67.0.0/24"}]
    port = member.port(inside, name="find-me", allowed_address_pairs=pairs)
    address = routers.floating_ip(member, outside, port)["floating_ip_address"]
    for text, kind, rule in [
        ("find-me", "port", "get_port"),
        ("find-me", "port", "get_port:name"),
        (member.port(inside)["mac_address"], "port", "get_port:mac_address"),
        ("10.66.0.1", "port", "get_port:allowed_address_pairs"),
        ("10.67.0.1", "port", "get_port:allowed_address_pairs"),
        (address, "port", "get_floatingip"),
        (address, "port", "get_floatingip:port_id"),
        (address, "floatingip", "get_floatingip:floating_ip_address"),
        ("10.6.0.99", "subnet", "get_subnet:cidr"),
        (routers.public_addresses(router)[0], "router", "get_router:external_gateway_info"),
    ]:
        for verdict, is_found in ("rule:admin_or_owner", True), ("rule:admin_only", False):
            governed.by({rule: verdict})
            assert (kind in found(governed(member), text)) == is_found, (rule, verdict)
    governed.by({"get_port": "@", "get_floatingip": "@"})  # as in Neutron, that opens no project
    assert found(governed(member), address)["port"] == [port["id"]]
    assert found(governed(stranger), address).keys() <= {"subnet"}
    routers.delete_router(member, router)
    admin.delete("network", outside)


def test_the_topology_leaves_out_an_interface_whose_port_is_hidden(governed, member):
    router, subnet = member.create("router"), member.subnet(member.network(), "10.5.0.0/24")
    path = path_of("router", router["id"], "add_router_interface")
    member.request("PUT", path, {"subnet_id": subnet["id"]}).ok()
    for rules, drawn in ({}, [subnet["network_id"]]), ({"get_port": "not rule:network_device"}, []):
        governed.by(rules)
        interfaces = governed(member).request("GET", "/v2.0/kaon/topology").ok()["interfaces"]
        assert interfaces[router["id"]]["network_ids"] == drawn


def test_what_is_hidden_can_still_be_used_and_a_refusal_does_not_give_it_away(governed, member):
    network = member.network()
    governed.by({"get_network": "rule:admin_only", "delete_network": "rule:admin_only"})
    client = governed(member)
    assert client.list("network") == []
    assert client.post("port", network_id=network["id"]).status == 201
    assert client.remove("network", network).status == 404


def test_an_auditor_reads_every_project_and_writes_none(server, governed, netops, member):
    router, auditor = member.create("router"), governed(server.user(netops))
    rules = {"get_router": f"role:{netops} or rule:admin_or_owner"}
    governed.by(rules)
    assert auditor.list("router", id=router["id"]) == []
    governed.by(rules | {"context_with_global_access": f"role:{netops}"})
    assert auditor.show("router", router) == router
    assert auditor.put("router", router, name="a").status == 403
    assert auditor.list("network", id=member.network()["id"]) == []


def test_a_role_of_the_clouds_own_builds_a_router_and_reads_agents(
    server, governed, netops, member
):
    subnet = member.subnet(member.network(), "10.2.0.0/24")
    client = governed(server.user(netops, beside=member))
    names = "create_router", "get_router", "add_router_interface", "get_network_ip_availability"
    governed.by(dict.fromkeys(names, f"role:{netops}"))
    path = path_of("router", client.create("router")["id"], "add_router_interface")
    assert client.request("PUT", path, {"subnet_id": subnet["id"]}).status == 200
    assert client.show("network_ip_availability", {"id": subnet["network_id"]})["used_ips"] == 1
    assert client.post("network").status == 403
    assert client.list("subnet", id=subnet["id"]) == []


def test_context_is_admin_says_who_the_networking_apis_admin_is(server, governed, netops, member):
    network, chosen = member.network(), governed(server.user(netops))
    demoted = governed(server.project("admin"))
    governed.by({"context_is_admin": f"role:{netops}"})
    for client, status in (chosen, 200), (demoted, 403):
        assert client.request("GET", "/v2.0/kaon/host-usage").status == status
        assert client.request("GET", "/v2.0/quotas").status == status
        assert client.request("GET", "/metrics").status == status
    assert chosen.put("network", network, name="a").status == 200
    assert demoted.put("network", network, name="b").status == 404
    assert demoted.request("GET", "/identity/v3/users").status == 200
    assert chosen.request("GET", "/identity/v3/users").status == 403


def test_a_rule_can_ask_for_the_tokens_names(server, governed, admin):
    governed.by(
        {"context_is_admin": "role:admin and project_name:admin and user_domain_id:default"}
    )
    assert governed(server.admin).request("GET", "/v2.0/quotas").status == 200
    assert governed(admin).request("GET", "/v2.0/quotas").status == 403


def test_service_api_says_who_a_service_is(server, governed, member):
    port = member.port(member.network())
    governed.by({"service_api": "role:admin"})
    profile = {"binding:profile": {"a": 1}}
    assert governed(server.project("admin")).put("port", port, profile).status == 200
    assert governed(server.project("service")).put("port", port, profile).status == 403


@pytest.mark.parametrize("route", ["findings", "host-usage", "ovn-status", "ovn-diff", "trace"])
def test_what_tells_of_the_whole_cloud_is_closed_to_one_who_may_not_see_it_all(
    governed, admin, route
):
    governed.by({f"get_port:{HOST}": "role:auditor"})
    refused = governed(admin).request("GET", f"/v2.0/kaon/{route}")
    assert refused.status == 403
    assert f"get_port:{HOST} hides" in refused.message
    governed.by({f"get_port:{HOST}": "role:auditor", refused.message.split()[0]: "rule:admin_only"})
    assert governed(admin).request("GET", f"/v2.0/kaon/{route}").status != 403


def test_kaons_own_ways_to_a_port_follow_the_ports_rules(governed, admin):
    port = admin.port(admin.network())
    governed.by({"delete_port": "!", f"update_port:{HOST}": "!", f"get_port:{HOST}": "!"})
    for route in "delete-ports", "schedule":
        reply = governed(admin).request("POST", f"/v2.0/kaon/{route}", {"ports": [port["id"]]})
        assert reply.status == 403
    assert "binding:failure_reason" not in governed(admin).show("port", port)


def test_a_quota_rule_is_judged_by_the_project_in_the_path(server, governed, stranger):
    manager = governed(server.project("manager"))
    own = "role:manager and project_id:%(project_id)s"
    governed.by({"update_quota": own, "get_quota": own})
    for project_id, status in (manager.project_id, 200), (stranger.project_id, 403):
        body = {"quota": {"port": 5}}
        assert manager.request("PUT", f"/v2.0/quotas/{project_id}", body).status == status
    assert manager.request("GET", "/v2.0/quotas").status == 403


def test_tags_take_their_older_name_and_the_default_rule_covers_what_has_none(governed, member):
    network = member.network()
    governed.by({"update_networks_tags": "rule:admin_only", "default": "rule:admin_only"})
    client = governed(member)
    assert client.request("PUT", path_of("network", network["id"], "tags", "a")).status == 403
    assert client.put("network", network, mtu=1400).status == 403
    assert client.put("network", network, name="a").status == 200


def test_a_default_that_neutron_never_checks_counts_only_once_it_is_changed(governed, member):
    subnet = member.subnet(member.network(), "10.3.0.0/24")
    for rule, status in ("rule:admin_only", 200), ("role:admin", 403):
        governed.by({"update_subnet:service_types": rule})
        assert governed(member).put("subnet", subnet, service_types=["compute:a"]).status == status


def test_a_default_group_is_made_only_for_those_whom_the_file_allows(governed, member):
    governed.by({"create_default_security_group": "rule:admin_only"})
    client = governed(member)
    assert client.port(client.network())["security_groups"] == []
    assert client.list("security_group", project_id=member.project_id) == []


def test_default_statefulness_follows_its_rules(server, governed, member):
    noun = "security_groups_default_statefulness"
    path, client = "/v2.0/security-groups-default-statefulness", governed(member)
    governed.by({f"create_{noun}": "rule:owner", f"get_{noun}": f"field:{noun}:stateful=False"})
    made = client.request("POST", path, {noun: {"stateful": False}}).ok()[noun]
    assert client.request("GET", path).ok() == {noun: [made]}
    change = f"{path}/{made['id']}", {noun: {"stateful": True}}
    assert client.request("PUT", *change).status == 403
    governed(server.admin).request("PUT", *change).ok()
    assert client.request("GET", path).ok() == {noun: []}


def test_by_the_older_defaults_any_role_makes_an_owner_and_an_admin_may_do_all(
    server, by_older_defaults, netops, stranger
):
    by_older_defaults.by({"delete_network": "!"})
    client, admin = (by_older_defaults(c) for c in (server.user(netops), server.project("admin")))
    network = client.network("10.4.0.0/24")
    port = client.port(network, device_owner="compute:nova")
    assert admin.put("port", port, {"binding:profile": {"a": 1}}).status == 200
    assert by_older_defaults(stranger).remove("port", port).status == 404
    assert client.remove("port", port).status == 204
    assert client.remove("network", network).status == 403
    assert admin.remove("network", network).status == 204
