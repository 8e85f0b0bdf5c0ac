"""What OVN gets for a router, and what the API makes of the hosts' answers."""

import pytest

from tests.support import routers
from tests.support.ovn import TRUSTED_TUNNELS, Chassis, managed_ovn, wait_for_status
from tests.support.routers import ECMP_AND_BFD, gateway, new_router, paths
from tests.support.waiting import eventually

CONFIG = """
[DEFAULT]
agent_down_time = 1
enable_default_route_bfd = true
[ovn]
bfd_min_tx = 100
bfd_min_rx = 200
bfd_mult = 3
"""
ROUTE = "Logical_Router_Static_Route"


@pytest.fixture(scope="module")
def shared_ovn(ovn_tools):
    with managed_ovn(config=CONFIG + TRUSTED_TUNNELS) as ovn:
        yield ovn
        assert ovn.parse_errors() == []


@pytest.fixture
def ovn(shared_ovn):
    yield shared_ovn
    shared_ovn.settle()
    assert "Traceback" not in shared_ovn.server.log


@pytest.fixture
def admin(ovn):
    return ovn.admin


@pytest.fixture
def inside(admin):
    network = admin.network("10.0.0.0/24")
    return network | {"port": admin.port(network)}


@pytest.fixture
def outside(admin):
    """Two external networks, each on a physnet that no other test has."""
    tag = len(admin.list("network"))
    return [routers.external(admin, f"172.24.{n}.0/24", physnet=f"p{tag}-{n}") for n in (1, 2)]


def new_host(ovn, *networks, cms_options="enable-chassis-as-gw"):
    mappings = ",".join(f"{n['provider:physical_network']}:br{i}" for i, n in enumerate(networks))
    return Chassis(ovn, mappings=mappings, cms_options=cms_options).register()


def rows(ovn, table, item, *columns, kind="router"):
    ovn.settle()
    return sorted(tuple(row[c] for c in columns) for row in ovn.rows_of(table, kind, item))


def port_names(admin, router):
    return [f"lrp-{port_id}" for port_id in paths(admin, router, "port_id")]


def test_a_router_takes_the_configured_defaults(admin, inside):
    router = admin.create("router")
    assert (router["enable_default_route_ecmp"], router["enable_default_route_bfd"]) == (
        False,
        True,
    )


def test_ecmp_gives_each_gateway_a_route_through_its_own_port(ovn, admin, inside, outside):
    twice = [gateway(outside[0])] * 2
    router = new_router(admin, *twice, inside=[inside], enable_default_route_bfd=False)
    names = port_names(admin, router)
    assert rows(ovn, ROUTE, router, "output_port") == [(names[0],)]
    admin.update("router", router, enable_default_route_ecmp=True)
    assert rows(ovn, ROUTE, router, "output_port", "bfd") == [(name, []) for name in sorted(names)]
    assert rows(ovn, "NAT", router, "external_ip", "gateway_port") == [
        (address, ovn.row("Logical_Router_Port", name)["_uuid"])
        for address, name in zip(routers.public_addresses(router), names, strict=True)
    ]
    info = gateway(outside[0]) | {"enable_snat": False}
    admin.update("router", router, external_gateway_info=info)
    assert rows(ovn, "NAT", router) == []


def test_routes_share_a_session_with_the_configured_timers(ovn, admin, inside, outside):
    router = new_router(admin, *map(gateway, outside), inside=[inside], **ECMP_AND_BFD)
    extra = [{"destination": "10.9.0.0/16", "nexthop": f"172.24.1.{n}"} for n in (1, 9)]
    admin.update("router", router, routes=extra)
    sessions = rows(ovn, "BFD", router, "dst_ip", "min_tx", "min_rx", "detect_mult")
    assert sessions == [("172.24.1.1", 100, 200, 3), ("172.24.2.1", 100, 200, 3)]
    session_of = dict(rows(ovn, "BFD", router, "dst_ip", "_uuid"))
    assert rows(ovn, ROUTE, router, "ip_prefix", "nexthop", "bfd") == [
        ("0.0.0.0/0", "172.24.1.1", session_of["172.24.1.1"]),
        ("0.0.0.0/0", "172.24.2.1", session_of["172.24.2.1"]),
        ("10.9.0.0/16", "172.24.1.1", session_of["172.24.1.1"]),
        ("10.9.0.0/16", "172.24.1.9", []),
    ]
    timers = {"bfd-min-tx": "100", "bfd-min-rx": "200", "bfd-mult": "3"}
    assert timers.items() <= ovn.rows("NB_Global")[0]["options"].items()


def test_on_one_subnet_each_session_leaves_through_its_own_port(ovn, admin, inside, outside):
    router = new_router(admin, *[gateway(outside[0])] * 2, inside=[inside], **ECMP_AND_BFD)
    routes = rows(ovn, ROUTE, router, "route_table", "ip_prefix", "output_port")
    for name in port_names(admin, router):
        table = ovn.row("Logical_Router_Port", name)["options"]["route_table"]
        assert (table, "172.24.1.1/32", name) in routes


def test_renaming_writes_only_the_name(ovn, admin, inside, outside):
    router = new_router(admin, *map(gateway, outside), inside=[inside], **ECMP_AND_BFD)
    ovn.settle()
    with ovn.writes() as transactions:
        routers.change_gateways(admin, router, "update", *map(gateway, outside[::-1])).ok()
        admin.update("router", router, name="renamed")
        ovn.settle()
    # Heartbeats go by the clock, and so do the restarts of sessions that are down.
    restart = {"status": "admin_down"}
    written = [o["table"] for each in transactions for o in each if o.get("row") != restart]
    assert [table for table in written if table != "NB_Global"] == ["Logical_Router"]


def test_a_floating_ip_follows_its_routers_gateways(ovn, admin, inside, outside):
    one, two = map(gateway, outside)
    router = new_router(admin, one, inside=[inside], **ECMP_AND_BFD)
    floating = routers.floating_ip(admin, outside[0], inside["port"])
    stateless = ({"stateless": "true"},)
    for gateways, nat, policies in (
        ([one], [({},)], []),
        ([two, one], [({},)], [("172.24.1.1",)]),
        ([one, one], [stateless, stateless], []),
    ):
        routers.change_gateways(admin, router, "update", *gateways).ok()
        assert rows(ovn, "NAT", floating, "options", kind="floatingip") == nat
        assert (
            rows(ovn, "Logical_Router_Policy", floating, "nexthops", kind="floatingip") == policies
        )


def test_an_interface_is_active_once_ovn_has_it(admin, inside):
    router = new_router(admin, inside=[inside])
    wait_for_status(admin, *admin.list("port", device_id=router["id"]), "ACTIVE")


def test_gateways_start_apart_with_backups_and_only_on_hosts_that_fit(ovn, admin, inside, outside):
    new_host(ovn, *outside, cms_options="")
    new_host(ovn, outside[1])
    router = new_router(admin, *[gateway(outside[0])] * 2, inside=[inside])
    assert all(
        "No enabled gateway host maps" in reason for reason in paths(admin, router, "reason")
    )

    a = new_host(ovn, outside[0])
    eventually(lambda: paths(admin, router, "hosts") == [[a.host], [a.host]])
    b = new_host(ovn, outside[0])
    apart = [[a.host, b.host], [b.host, a.host]]
    eventually(lambda: paths(admin, router, "hosts") == apart)
    first = port_names(admin, router)[0]
    chassis = rows(ovn, "Gateway_Chassis", router, "priority", "name", "chassis_name")
    assert [host for _, name, host in chassis if name.startswith(first)] == [b.id, a.id]

    # A backup that came later would be claimed twice, so a new port has its whole list at once.
    later = new_router(admin, *[gateway(outside[0])] * 2)
    assert sorted(path["hosts"] for path in later["gateway_paths"]) == sorted(apart)

    ovn.server.stop()
    ovn.server.start()
    ovn.settle()
    assert paths(ovn.admin, router, "hosts") == apart


def test_a_dead_hosts_path_is_withdrawn_and_restored(ovn, admin, inside, outside):
    hosts = [new_host(ovn, network) for network in outside]
    router = new_router(admin, *map(gateway, outside), inside=[inside], **ECMP_AND_BFD)
    sessions = []
    for name, host in zip(port_names(admin, router), hosts, strict=True):
        host.claim({"id": f"cr-{name}"})
        sessions += ovn.rows("BFD", f"logical_port={name}", database="sb")

    def while_up(field):
        """Kaon restarts a session that has changed hands, and a host then brings it up again."""
        for session in sessions:
            ovn.sbctl("set", "BFD", session["_uuid"], "status=up")
        return paths(admin, router, field)

    eventually(lambda: while_up("status") == ["ACTIVE", "ACTIVE"])
    first = {"id": paths(admin, router, "port_id")[0]}
    assert admin.show("port", first)["binding:host_id"] == hosts[0].host

    hosts[0].fall_silent()
    eventually(lambda: while_up("bfd_status") == ["down", "up"])
    eventually(lambda: rows(ovn, ROUTE, router, "nexthop") == [("172.24.2.1",)])
    hosts[0].resume()
    eventually(lambda: len(rows(ovn, ROUTE, router)) == 2)


def test_an_external_port_has_its_gateways_hosts_and_draws_it_to_one_that_serves_it(
    ovn, admin, outside
):
    def ranked(table, item, kind):
        found = rows(ovn, table, item, "priority", "chassis_name", kind=kind)
        return [name for _, name in reversed(found)]

    physnet = f"inside-{outside[0]['provider:physical_network']}"
    flat = {"provider:network_type": "flat", "provider:physical_network": physnet}
    network = admin.network("10.0.0.0/24", **flat)
    blind = new_host(ovn, outside[0])
    router = new_router(admin, gateway(outside[0]), inside=[network])
    able = [new_host(ovn, outside[0], network).id for _ in range(2)]
    eventually(lambda: ranked("Gateway_Chassis", router, "router") == [blind.id, *able])

    port = admin.port(network, {"binding:host_id": "node", "binding:vnic_type": "baremetal"})
    eventually(lambda: ranked("Gateway_Chassis", router, "router") == [*able, blind.id])
    assert ranked("HA_Chassis", port, "port") == able


def test_hosts_set_aside_for_external_ports_come_before_gateway_hosts(ovn, admin, outside):
    def serving():
        return {name for (name,) in rows(ovn, "HA_Chassis", port, "chassis_name", kind="port")}

    def set_aside(network):
        return new_host(ovn, network, cms_options="enable-chassis-as-extport-host")

    of_gateways, _ = new_host(ovn, outside[0]), set_aside(outside[1])
    port = admin.port(outside[0], {"binding:host_id": "node", "binding:vnic_type": "baremetal"})
    eventually(lambda: serving() == {of_gateways.id})
    one, other = set_aside(outside[0]), set_aside(outside[0])
    eventually(lambda: serving() == {one.id, other.id})
    admin.update("port", port, {"binding:host_id": one.host})
    eventually(lambda: serving() == {other.id})
