"""Load Horizon's network pages and submit their forms against Kaon, as a member and as an admin.

Exits 0 only if none fails, shows a warning, or has a request refused. Horizon and the server's log
are kept in $CONFORMANCE_STATE, by default .conformance/.
"""

import argparse
import json
import signal
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from conformance.clients_setup import new_member
from conformance.suites import HERE, STATE
from tests.support import routers, venvs
from tests.support.nova import of_new_server
from tests.support.ovn import Chassis, managed_ovn
from tests.support.server import clean_environment
from tests.support.trunks import tagged

PACKAGES = ["horizon==27.0.0"]


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    python = venvs.install(STATE / "horizon-venv", PACKAGES)
    with managed_ovn(config=(HERE / "neutron.conf").read_text()) as ovn:
        server = ovn.server
        host = Chassis(ovn, mappings="public:br-ex", cms_options="enable-chassis-as-gw").register()
        member = new_member(server.admin, "demo")
        cloud = {"member": member, "ids": fill(server, member, host.host)}
        done = subprocess.run(
            [python, HERE / "in_suite/run_horizon.py"],
            input=json.dumps(cloud),
            text=True,
            env=clean_environment() | server.openrc,
        )
        (STATE / "horizon-kaon.log").write_text(server.log)
    return done.returncode


def fill(server, login, host):
    """Gives the member's project one of each thing that a page shows. Returns their IDs."""
    admin = server.admin
    member = admin.login(server.origin, *login.values())
    public = routers.external(admin, "172.24.0.0/20", physnet="public", name="public")
    network = member.network("10.0.0.0/24", "fd00:1::/64", name="blue", tags=["production"])
    on_vlan = {"provider:network_type": "vlan", "provider:physical_network": "physnet0"}
    vlan = admin.network("10.0.1.0/24", name="green", project_id=member.project_id, **on_vlan)
    router = routers.new_router(member, routers.gateway(public), inside=[network], name="edge")
    member.update("router", router, routes=[{"destination": "10.7.0.0/16", "nexthop": "10.0.0.9"}])
    group = member.create("security_group", name="web")
    offices = member.create("address_group", addresses=["192.0.2.0/24"])
    for remote in {"remote_group_id": group["id"]}, {"remote_address_group_id": offices["id"]}:
        rule = {"direction": "ingress", "protocol": "tcp", **remote}
        member.create("security_group_rule", rule, security_group_id=group["id"])
    owned = {"policy": {"name": "limit", "project_id": member.project_id}}
    policy = admin.request("POST", "/v2.0/qos/policies", owned).ok()["policy"]
    limit = {"bandwidth_limit_rule": {"max_kbps": 50_000}}
    admin.request("POST", f"/v2.0/qos/policies/{policy['id']}/bandwidth_limit_rules", limit).ok()
    port = member.port(
        network,
        name="web",
        dns_name="web",
        security_groups=[group["id"]],
        qos_policy_id=policy["id"],
        allowed_address_pairs=[{"ip_address": "10.0.0.100"}],
    )
    admin.update("port", port, of_new_server() | {"binding:host_id": host})
    parent, child = member.port(network), member.port(network)
    things = {
        "public": public,
        "public_subnet": {"id": public["subnets"][0]},
        "network": network,
        "subnet": {"id": network["subnets"][0]},
        "vlan": vlan,
        "router": router,
        "group": group,
        "port": port,
        "floating_ip": routers.floating_ip(member, public, port),
        "trunk": member.create("trunk", port_id=parent["id"], sub_ports=[tagged(child, 101)]),
        "project": {"id": member.project_id},
        "other_project": {"id": server.project("member").project_id},
    }
    return {name: thing["id"] for name, thing in things.items()}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    sys.exit(main())
