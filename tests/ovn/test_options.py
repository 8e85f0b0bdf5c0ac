"""Neutron's options in OVN's rows, and how a changed file changes rows that are there."""

import pytest

from kaon.errors import KaonError
from kaon.server import config
from tests.doctor.helpers import Doctor
from tests.support import routers
from tests.support.ovn import Chassis, managed_ovn

CONFIG = """
[OVS]
igmp_snooping_enable = true
igmp_flood_unregistered = true
[ovn]
ovn_dhcp4_global_options = wpad:http://proxy/wpad.dat,toaster:on,ntp_server:noon
disable_ovn_dhcp_for_baremetal_ports = true
fdb_age_threshold = 0
mac_binding_age_threshold = 0
broadcast_arps_to_all_routers = false
ovn_emit_need_to_frag = false
ovn_router_indirect_snat = false
live_migration_activation_strategy =
ha_failover_strategy = conservative
bfd_min_rx = 200
[ovn_nb_global]
ignore_lsp_down = true
mac_binding_removal_limit = 50
"""
GRANT = "object_type", "object_id", "action", "target_tenant"
BARE_METAL = {"binding:vnic_type": "baremetal"}


def test_rows_follow_the_file_and_what_an_operator_added_stays(ovn_tools):
    def shown():
        ovn.settle()
        switches = [
            ovn.row("Logical_Switch", f"neutron-{each['id']}") for each in (outside, more, inside)
        ]
        ports = [ovn.row("Logical_Switch_Port", each["id"]) for each in (node, moving)]
        [dhcp] = ovn.rows_of("DHCP_Options", "subnet", {"id": inside["subnets"][0]})
        names = "ignore_lsp_down", "mac_binding_removal_limit", "bfd-mult", "bfd-min-rx"
        return {
            "switches": [switch["other_config"] for switch in switches],
            "localnet": ovn.row("Logical_Switch_Port", f"provnet-{more['id']}")["options"],
            "age": ovn.rows("Logical_Router")[0]["options"].get("mac_binding_age_threshold"),
            "mtus": any("gateway_mtu" in row["options"] for row in ovn.rows("Logical_Router_Port")),
            "snat": {row["logical_ip"] for row in ovn.rows("NAT")},
            "dhcp": [bool(port["dhcpv4_options"]) for port in ports],
            "wpad": dhcp["options"].get("wpad"),
            "activation": ports[1]["options"].get("activation-strategy"),
            "global": [ovn.rows("NB_Global")[0]["options"].get(name) for name in names],
        }

    with managed_ovn(config=CONFIG) as ovn:
        admin, host = ovn.admin, Chassis(ovn).register().host
        outside = admin.network("172.24.0.0/24")
        segment = {"network_type": "flat", "physical_network": "more"}
        more = admin.create("segment", segment, network_id=outside["id"])
        ovn.settle()
        admin.update("network", outside, {"router:external": True})
        inside = admin.network("10.0.0.0/24")
        router = routers.new_router(admin, routers.gateway(outside), inside=[inside])
        routes = [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]
        admin.update("router", router, routes=routes)
        node, moving = admin.port(inside, BARE_METAL), admin.port(inside, {"binding:host_id": host})
        admin.update("port", moving, {"binding:profile": {"migrating_to": "another"}})
        ovn.settle()
        ovn.nbctl("set", "Logical_Switch", f"neutron-{inside['id']}", "other_config:own=kept")
        snooping = {"mcast_snoop": "true", "mcast_flood_unregistered": "true"}
        external = snooping | {"broadcast-arps-to-all-routers": "false"}
        assert shown() == {
            "switches": [external, external, snooping | {"own": "kept"}],
            "localnet": {"network_name": "more", "mcast_flood_reports": "true"},
            "age": None,
            "mtus": False,
            "snat": {"10.0.0.0/24"},
            "dhcp": [False, True],
            "wpad": '"http://proxy/wpad.dat"',
            "activation": None,
            "global": ["true", "50", "6", None],
        }
        causes = str([f["cause"] for f in Doctor(admin).findings()])
        assert "toaster has no effect: OVN has no such option" in causes
        assert "ntp_server has no effect" in causes
        assert ovn.parse_errors() == []

        [policy] = admin.list("rbac_policy", object_id=outside["id"])
        routers.disconnect(admin, router)
        admin.delete("rbac_policy", policy)
        assert shown()["switches"][:2] == [snooping, snooping]
        admin.create("rbac_policy", {key: policy[key] for key in GRANT})
        routers.change_gateways(admin, router, "add", routers.gateway(outside)).ok()
        admin.update("router", router, routes=routes)
        assert shown()["switches"][:2] == [external, external]

        ovn.server.stop()
        ovn.server.config_file.write_text("")
        ovn.server.start()
        ageing = {"fdb_age_threshold": "300"}
        assert shown() == {
            "switches": [ageing, ageing, ageing | {"own": "kept"}],
            "localnet": {"network_name": "more"},
            "age": "300",
            "mtus": True,
            "snat": {"10.0.0.0/24", "10.9.0.0/16"},
            "dhcp": [True, True],
            "wpad": None,
            "activation": "rarp",
            "global": ["false", None, None, None],
        }
        assert "setting-unhonoured" not in Doctor(admin).checks()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ovn_dhcp4_global_options = ntp_server:10.0.0.1,10.0.0.2", "put a semicolon"),
        ("live_migration_activation_strategy = garp", "neither rarp nor empty"),
        ("mac_binding_age_threshold = -1", "-1 is less than 0"),
    ],
)
def test_a_value_that_neutron_refuses_is_refused_with_the_cause(tmp_path, line, cause):
    (path := tmp_path / "ml2_conf.ini").write_text(f"[ovn]\n{line}\n")
    with pytest.raises(KaonError, match=cause):
        config.load([path])
