"""`kaon adopt` against a stand-in. `make adoption` has a real Neutron."""

import shutil
import uuid
from contextlib import closing
from ipaddress import ip_address

import pytest
from sqlalchemy import inspect

from kaon.adoption import kinds
from kaon.networking.api.assembly import RESOURCES
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.adoption.conftest import CONFIG, Adopter, rows_in
from tests.support import neutron
from tests.support.client import Client
from tests.support.ovn import OwnOvn
from tests.support.server import Server

# Any other table must come out of an import as it was in the cloud that the stand-in serves.
NEED_NO_IMPORT = {
    "Keystone stays": "projects users roles role_assignments regions services endpoints"
    " failed_logins revoked_tokens",
    "Placement stays": "resource_providers inventories allocations consumers provider_traits"
    " provider_aggregates custom_traits custom_resource_classes",
    "Kaon's own work in hand": "marks nova_events placement_debts withdrawn_agents"
    " published_segments ovn_leader ovn_refusals port_activations facts notifications",
    "Neutron has no such thing": "host_tokens",
    "Only an adopted cloud has them": "neutron_rows adopted_objects",
}
# What Neutron's API does not tell, or hosts say again.
NOT_KEPT = {
    "ports": {"bound_at"},
    "floating_ips": {"distributed", "centralized_reason"},
    "subnets": {"dhcp_server_mac"},
    "agents": {
        *("heartbeat_timestamp", "resource_options", "providers", "resources_synced", "sync_due"),
        *("standing", "watched_peers"),
    },
}


def comparable(table, rows):
    if table == "agents":
        rows = [row for row in rows if row["binary"] == "ovn-controller"]
    if table == "quotas":  # one that was set to the default looks like the default
        rows = [row for row in rows if row["limit"] != -1]
    return [{k: v for k, v in row.items() if k not in NOT_KEPT.get(table, ())} for row in rows]


def named(source, path, **fields):
    return next(item for item in source[path] if fields.items() <= item.items())


def copied(source, path, item, **changes):
    source[path].append(new := {**item, "id": str(uuid.uuid4()), **changes})
    return new


def set_default_quotas(source, **limits):
    default = source[next(path for path in source.answers if path.endswith("/default"))]
    for quota in default, *source["/quotas"]:
        quota.update(limits)


def causes(report, loss):
    """The objects of each finding, by its kind and its text."""
    found = (each for each in report["findings"] if each["loss"] is loss)
    return {f"{each['kind']}: {each['what']}": " ".join(each["objects"]) for each in found}


def expect(report, loss, expected):
    """Each finding has one of these phrases and names its object, and there is no other."""
    found = causes(report, loss)
    for phrase, name in expected:
        [cause] = [cause for cause in found if phrase in cause]
        assert name in found.pop(cause), cause
    assert found == {}


def test_every_resource_is_read_from_neutron():
    read = {kind.resource.table.sql for kind in kinds.KINDS}
    unread = {r.table.sql.name for r in RESOURCES if r.table.sql not in read}
    assert unread == {"qos_rules", "host_tokens"}, "Add a Kind. A policy brings its rules along."


def test_every_table_comes_over_whole_and_nothing_is_given_out_twice(
    adopter, original, source, neutrons_ovn, new_database
):
    url = new_database()
    northbound = (neutrons_ovn.directory / "nb.db").read_bytes()
    report = adopter.report(*(["--database", url] if url else []))
    assert report["findings"] == []
    assert report["counts"]["port"] == len(source["/ports"])
    assert (neutrons_ovn.directory / "nb.db").read_bytes() == northbound
    assert not url or url not in str(report["next_steps"])  # it may have a password

    imported = rows_in(url or f"sqlite:///{adopter.state_dir}/kaon.db")
    exempt = {table for tables in NEED_NO_IMPORT.values() for table in tables.split()}
    assert exempt <= metadata.tables.keys()
    for table in metadata.tables.keys() - exempt:
        expected = comparable(table, original[1][table])
        assert expected, table
        assert comparable(table, imported[table]) == expected, table

    _, errors = adopter.run(*(["--database", url] if url else []), status=1)
    assert "is not empty" in errors

    server = Server(database=url, config=CONFIG)
    shutil.copytree(adopter.state_dir, server.state_dir, dirs_exist_ok=True)
    with server:
        admin, number = Client(server.origin), "provider:segmentation_id"
        mine = {"project_id": uuid.uuid4().hex}
        assert admin.network(**mine)[number] not in {n[number] for n in source["/networks"]}
        held = {ip_address(ip["ip_address"]) for p in source["/ports"] for ip in p["fixed_ips"]}
        for network in source["/networks"]:
            new = admin.port(network, **mine)["fixed_ips"]
            assert not held & {ip_address(ip["ip_address"]) for ip in new}


def test_what_kaon_would_refuse_as_input_is_kept_where_it_can_work(adopter, source):
    port = named(source, "/ports", dns_name="web")
    port["tags"], port["mac_address"] = ["a,b"], port["mac_address"].upper()
    port["allowed_address_pairs"] = [{"ip_address": "2001:DB8:0::5", "mac_address": "FA163E000001"}]
    rule = named(source, "/security-group-rules", port_range_min=22)
    twin = copied(source, "/security-group-rules", rule, protocol="6")
    lite = copied(source, "/security-group-rules", rule, protocol="udplite")
    local = {"provider:network_type": "local", "provider:segmentation_id": None, "subnets": []}
    for _ in range(2):
        network = copied(source, "/networks", named(source, "/networks", mtu=1400), **local)
        network["ipv4_address_scope"] = None
    # Neutron's database may give a policy's rules in any order, and the groups' IDs follow that.
    guaranteed = next(p for p in source["/ports"] if p["binding:profile"].get("allocation"))
    [(group_id, provider)] = guaranteed["binding:profile"]["allocation"].items()
    guaranteed["resource_request"]["request_groups"][0]["id"] = other = str(uuid.uuid4())
    guaranteed["binding:profile"]["allocation"] = {other: provider}
    router = next(r for r in source["/routers"] if r["external_gateway_info"])
    router["external_gateway_info"]["qos_policy_id"] = source["/qos/policies"][0]["id"]
    [forwardings] = (source[path] for path in source.answers if "port_forwardings" in path)
    forwardings[0]["protocol"] = "sctp"
    stale = copied(source, "/log/logs", source["/log/logs"][0], target_id=str(uuid.uuid4()))
    interface = named(source, "/ports", device_owner="network:router_interface")
    interface["device_owner"] = "network:ha_router_replicated_interface"
    source["/agents"][0]["availability_zone"] = "in, any, order"
    del source.answers["/network-segment-ranges"], source.answers["/segments"]
    routed = next(subnet for subnet in source["/subnets"] if subnet["segment_id"])
    named(source, "/networks", id=routed["network_id"])["l2_adjacency"] = True
    del routed["segment_id"]

    report = adopter.report()
    expect(report, True, [])
    notes = [
        ("comma", port["id"]),
        ("ports of its protocol", lite["id"]),
        ("type local", network["id"]),
        ("other IDs", guaranteed["id"]),
        ("sctp", forwardings[0]["id"]),
        ("has gone", stale["id"]),
        ("Its owner becomes", interface["id"]),
    ]
    expect(report, False, notes)
    rows = rows_in(f"sqlite:///{adopter.state_dir}/kaon.db")
    ports = {row["id"]: row for row in rows["ports"]}
    assert ports[port["id"]]["mac_address"] == port["mac_address"].lower()
    assert {"port_id": port["id"], "ip_address": "2001:db8::5"}.items() <= (
        rows["paired_addresses"][0].items()
    )
    assert {rule["id"], twin["id"]} <= {row["id"] for row in rows["security_group_rules"]}
    assert ports[guaranteed["id"]]["binding_profile"]["allocation"] == {group_id: provider}
    assert ports[guaranteed["id"]]["claims"]["minimum_bandwidth"]["provider"] == provider
    assert interface["id"] in {row["port_id"] for row in rows["router_ports"]}
    assert len(rows["segments"]) == len(source["/networks"])


def test_each_loss_is_named_and_needs_a_yes(adopter, source):
    subnet = source["/subnets"][0]
    subnet["dns_publish_fixed_ip"] = True
    port = named(source, "/ports", dns_name="web")
    port |= {"a_future_field": {"x": 1}, "an_unset_one": None, "name": "a\0b\\u0000\x1b[2J"}
    rule = named(source, "/security-group-rules", port_range_min=22)
    unreadable = copied(source, "/security-group-rules", rule, remote_ip_prefix="10.1/16 || 1")
    # Without its remote group, it would let everything in.
    orphan = copied(source, "/security-group-rules", rule, remote_group_id=str(uuid.uuid4()))
    limit = {"id": str(uuid.uuid4()), "type": "packet_rate_limit", "max_kpps": 9}
    source["/qos/policies"][0]["rules"].append(limit)
    agent = copied(source, "/agents", source["/agents"][0], binary="neutron-sriov-nic-agent")
    copied(source, "/agents", agent, binary="neutron-ovn-metadata-agent")
    [forwardings] = (source[path] for path in source.answers if "port_forwardings" in path)
    forwardings[0]["protocol"] = "dccp"
    everything = {"resource_id": None, "target_id": None}
    log = copied(source, "/log/logs", source["/log/logs"][0], **everything)
    moving = named(source, "/ports", device_owner="compute:nova", qos_policy_id=None)
    moving["binding:vnic_type"] = "vdpa"
    source.answers["/vpn/vpnservices"] = {"vpnservices": [{"id": "to-the-office"}]}
    set_default_quotas(source, router=10)
    options = "service_plugins = ovn-router,metering\n[quotas]\nquota_router = 20\n"
    adopter.config_file.write_text(CONFIG + options)
    (adopter.config_file.parent / "policy.yaml").write_text('"get_port": "role:a and"')

    report = adopter.report("--plan", status=1)
    guaranteed = next(p for p in source["/ports"] if p["binding:profile"].get("allocation"))
    losses = [
        ("its dns_publish_fixed_ip", subnet["id"]),
        ("its a_future_field", port["id"]),
        ("Its name changes", r'becomes "ab\\u0000'),
        ("rule: It has a value", unreadable["id"]),
        ("forwarding: It has a value", forwardings[0]["id"]),
        ("the whole cloud", log["id"]),
        ("vdpa", moving["id"]),
        ("does not come over", orphan["id"]),
        ("packet_rate_limit", limit["id"]),
        ("neutron-sriov-nic-agent", agent["id"]),
        ("VPN service", "to-the-office"),
        ("default quota", "quota_router = 10"),
        ("metering", "service_plugins"),
        ("Placement", guaranteed["id"]),
        ("would not start", ""),
    ]
    expect(report, True, losses)
    assert report["forwarding"]
    assert report["database"] is None

    _, errors = adopter.run(status=1, answer="n\n")
    assert "to-the-office" in errors
    assert "Nothing was changed" in errors
    assert not adopter.state_dir.exists()
    output, _ = adopter.run(answer="y\n")
    assert "to-the-office" in output
    assert "kaon serve --state-dir" in output
    assert "\x1b" not in output + errors


def test_neutrons_default_quotas_go_on_applying_until_a_file_sets_one(
    adopter, source, new_database
):
    set_default_quotas(source, router=1, floatingip=50)
    report = adopter.report("--plan")
    expect(report, False, [("default quota", "quota_floatingip = 50 quota_router = 1")])
    url = new_database()
    adopter.run(*(["--database", url] if url else []))

    server = Server(database=url, config=f"{CONFIG}[quotas]\nquota_floatingip = -1\n")
    shutil.copytree(adopter.state_dir, server.state_dir, dirs_exist_ok=True)
    with server:
        admin = Client(server.origin)
        listed = admin.list("quota")
        assert listed == [each | {"floatingip": -1} for each in source["/quotas"]]
        for path in "new", "new/default":
            shown = admin.request("GET", f"/v2.0/quotas/{path}").ok()["quota"]
            assert (shown["router"], shown["floatingip"]) == (1, -1)
        router = "POST", "/v2.0/routers", {"router": {"project_id": "new"}}
        assert [admin.request(*router).status for _ in range(2)] == [201, 409]
        admin.update("quota", {"id": "new"}, router=2)
        assert [admin.request(*router).status for _ in range(2)] == [201, 409]


def test_gateways_stay_on_their_hosts_or_the_plan_says_that_they_move(source, tmp_path, ovn_tools):
    first = named(source, "/ports", device_owner="network:router_gateway")
    router = named(source, "/routers", id=first["device_id"])
    addresses = [{**first["fixed_ips"][0], "ip_address": "172.16.0.200"}]
    second = copied(source, "/ports", first, fixed_ips=addresses, mac_address="fa:16:3e:00:00:01")
    del second["dns_assignment"]
    further = {"network_id": first["network_id"], "external_fixed_ips": addresses}
    router["external_gateways"].insert(0, further)  # Neutron lists them in any order
    hosts = [agent["id"] for agent in source["/agents"]]
    plain = copied(source, "/agents", source["/agents"][0], agent_type="OVN Controller agent")
    gateways = (p for p in source["/ports"] if p["device_owner"] == first["device_owner"])
    astray = next(port for port in gateways if port["device_id"] != router["id"])
    with OwnOvn(northd=False) as ovn:
        ranked = {first["id"]: hosts, second["id"]: hosts, astray["id"]: [plain["id"], *hosts]}
        neutron.write_rows(ovn, source.answers, ranked)
        adopter = Adopter(source, ovn, tmp_path)
        report = adopter.report("-y")
    expect(report, False, [("held there", router["id"])])
    expect(report, True, [("take it off its host", astray["id"])])
    links = rows_in(f"sqlite:///{adopter.state_dir}/kaon.db")["router_ports"]
    positions = {link["port_id"]: link["position"] for link in links}
    assert (positions[first["id"]], positions[second["id"]]) == (0, 1)


@pytest.fixture
def meanwhile(source):
    """Takes a change to make once every list has been read."""

    def at_the_end(change):
        def on_request(path, _):
            if path in kinds.FOREIGN and (pending := changes[:]):
                changes.clear()
                pending[0]()

        changes = [change]
        source.on_request = on_request

    return at_the_end


def test_a_change_during_the_import_stops_it(adopter, source, meanwhile):
    renamed, rebooted, rebound, gone = [p for p in source["/ports"] if p["project_id"]][:4]

    def change():
        renamed["name"] = "new"
        rebooted["status"] = "DOWN" if rebooted["status"] == "ACTIVE" else "ACTIVE"
        for port in renamed, rebooted, rebound:
            port["revision_number"] += 1
        source["/ports"].remove(gone)
        source["/rbac-policies"][0]["target_tenant"] = uuid.uuid4().hex
        source["/quotas"][0]["port"] += 1
        copied(source, "/networks", source["/networks"][0])
        for subnet in source["/subnets"]:
            subnet["tags"].reverse()

    meanwhile(change)
    _, errors = adopter.run(status=1)
    assert "changed while it was read (1 network, 3 ports, 1 RBAC policy, 1 quota)" in errors
    assert rebooted["id"] not in errors
    assert not adopter.state_dir.exists()


def test_a_plan_of_a_cloud_that_changes_finds_no_loss_and_makes_no_group(adopter, source):
    asked, changed, hiccups = [], [], []
    own = source.answers["/quotas/tenant"]["tenant"]
    default = source.answers[f"/quotas/{own['tenant_id']}/default"]
    own["tenant_id"], source.answers["/quotas/new/default"] = "new", default
    web = named(source, "/ports", dns_name="web")

    def on_request(path, query):
        asked.extend([query] if path == "/security-groups" else [])
        if path == "/ports" and len(changed) == 1:
            # Its network is too new to have been read.
            network = copied(source, "/networks", source["/networks"][0])
            copied(source, "/ports", web, network_id=network["id"], fixed_ips=[])
            changed.append(network)
        if path == "/trunks" and not hiccups:
            hiccups.append(path)
            raise ConnectionError  # as when a worker is restarted
        # A page is to follow a rule that has just been deleted.
        if path == "/security-group-rules" and query.keys() == {"limit", "marker"} and not changed:
            changed.append(named(source, path, id=query["marker"][0]))
            source[path].remove(changed[0])

    source.on_request = on_request
    output, _ = adopter.run("--plan")
    assert [item["id"] in output for item in changed] == [True, True]
    assert "Nothing is lost" in output
    assert "The forwarding rules differ" in output
    assert asked
    assert all("new" not in query["project_id"] for query in asked)
    assert not adopter.state_dir.exists()


def test_a_run_that_is_killed_as_it_writes_leaves_an_empty_database(adopter, new_database):
    url = new_database()
    arguments = ["--database", url] if url else []
    # That call is the last thing before the commit.
    hold = "import kaon.adoption.staging as s, sys; s.remember_database = lambda *_: ("
    hold += (
        "print('written', flush=True), sys.stdin.read())\nfrom kaon.cli.main import main; main()"
    )
    with adopter.start(*arguments, python=["-c", hold]) as process:
        assert process.stdout.readline() == "written\n"
        process.kill()
    with closing(Database(url or f"sqlite:///{adopter.state_dir}/kaon.db")) as database:
        assert inspect(database.engine).get_table_names() == []


def test_a_database_that_cannot_be_made_is_refused_before_anything_is_read(adopter, tmp_path):
    _, errors = adopter.run("--database", f"sqlite:///{tmp_path}/missing/kaon.db", status=1)
    assert errors == f"kaon: {tmp_path}/missing is not a directory that this user can write to.\n"


def test_another_clouds_ovn_is_refused(adopter, source):
    for network in source["/networks"]:
        network["id"] = str(uuid.uuid4())
    assert "has none of this Neutron's networks" in adopter.run("--plan", status=1)[1]
