"""Runs in Horizon's venv: what a member and an admin do on its network pages.

It takes an admin's OS_* variables and, on stdin, the member's login and the IDs of what is there.
`network` is the SDK's, with which it looks up what a form has made.
"""

import json
import os
import sys
import tempfile
from types import SimpleNamespace

import openstack
from horizon_user import User, start_horizon

# The names of what the member and the admin make.
OWN, ADMINS = "by-member", "by-admin"


def browse_project(user, ids):
    for path in (
        "networks/",
        f"networks/{ids.network}/detail?tab=network_tabs__subnets_tab",
        f"networks/{ids.network}/detail?tab=network_tabs__ports_tab",
        f"networks/subnets/{ids.subnet}/detail",
        f"networks/ports/{ids.port}/detail",
        *("routers/", f"routers/{ids.router}/"),
        *("network_topology/", "network_topology/json"),
        *("security_groups/", f"security_groups/{ids.group}/"),
        *("floating_ips/", "trunks/", "network_qos/"),
    ):
        user.page(f"/project/{path}")
    for path in "trunks/", f"trunks/{ids.trunk}/", "qos_policies/", "ports/", "subnets/":
        user.rest("GET", path)


def make_network(user, network):
    """Returns a port on it."""
    user.form("/project/networks/create", net_name=OWN, subnet_name=OWN, cidr="10.5.0.0/24")
    subnet = network.find_subnet(OWN, ignore_missing=False)
    home = f"/project/networks/{subnet.network_id}"
    user.form(f"{home}/update", name=OWN)
    user.form(f"{home}/subnets/{subnet.id}/update", dns_nameservers="10.5.0.53")
    user.form(f"{home}/ports/create", name=OWN)
    user.form(f"{home}/subnets/create", cidr="fd00:5::/64", ip_version="6")
    port = network.find_port(OWN, ignore_missing=False)
    user.form(f"{home}/ports/{port.id}/update", name=OWN)
    user.form(f"/project/networks/ports/{port.id}/addallowedaddresspairs", ip="10.5.0.99")
    return port


def make_router(user, network, ids, port):
    user.form("/project/routers/create/", name=OWN, external_network=ids.public)
    router = network.find_router(OWN, ignore_missing=False)
    home = f"/project/routers/{router.id}"
    user.form(f"{home}/update", name=OWN)
    user.form(f"{home}/addinterface", subnet_id=port.fixed_ips[0]["subnet_id"])
    user.form(f"{home}/addrouterroute", destination="10.6.0.0/16", nexthop="10.5.0.9")
    user.button("/project/routers/", f"routers__clear__{router.id}")
    user.form(f"{home}/setgateway", network_id=ids.public)
    return router


def use_security_group(user, network):
    home = "/project/security_groups/"
    user.form(f"{home}create/", name=OWN)
    group = network.find_security_group(OWN, ignore_missing=False)
    user.form(f"{home}{group.id}/update/", description="changed")
    for rule in (
        {"rule_menu": "all_icmp", "cidr": "0.0.0.0/0"},
        {"rule_menu": "tcp", "port": "8080", "cidr": "0.0.0.0/0"},
        {"rule_menu": "custom", "ip_protocol": "112", "cidr": "0.0.0.0/0"},
        {"rule_menu": "all_tcp", "remote": "sg", "security_group": group.id},
    ):
        user.form(f"{home}{group.id}/add_rule/", **rule)
    user.button(home, f"security_groups__delete__{group.id}")


def use_floating_ip(user, network, ids, port):
    home = "/project/floating_ips/"
    user.form(f"{home}allocate/", pool=ids.public, description=OWN)
    [floating] = network.ips(description=OWN)
    target = f"{port.id}_{port.fixed_ips[0]['ip_address']}"
    user.form(f"{home}associate/", ip_id=floating.id, port_id=target)
    user.button(home, f"floating_ips__disassociate__{floating.id}")
    user.button(home, f"floating_ips__release__{floating.id}")


def as_member(user, network, ids):
    browse_project(user, ids)
    port = make_network(user, network)
    router = make_router(user, network, ids, port)
    use_security_group(user, network)
    use_floating_ip(user, network, ids, port)
    user.rest("POST", "trunks/", {"name": OWN, "port_id": port.id, "sub_ports": []})
    user.rest("DELETE", f"trunks/{network.find_trunk(OWN, ignore_missing=False).id}/")
    network.update_router(router.id, routes=[])
    user.button("/project/routers/", f"routers__delete__{router.id}")
    ports_tab = f"/project/networks/{port.network_id}/detail?tab=network_tabs__ports_tab"
    user.button(ports_tab, f"ports__delete__{port.id}")
    user.button("/project/networks/", f"networks__delete__{port.network_id}")
    assert not network.find_network(OWN)


def browse_admin(user, ids):
    for path in (
        "networks/",
        f"networks/{ids.vlan}/detail?tab=network_tabs__subnets_tab",
        f"networks/ports/{ids.port}/detail",
        *("routers/", f"routers/{ids.router}/"),
        *("floating_ips/", f"floating_ips/{ids.floating_ip}/detail/"),
        *("rbac_policies/", "info/?tab=system_info__network_agents", "defaults/"),
    ):
        user.page(f"/admin/{path}")


def use_provider_network(user, network, ids):
    vlan = {"network_type": "vlan", "physical_network": "physnet0", "segmentation_id": "250"}
    user.form("/admin/networks/create/", name=ADMINS, tenant_id=ids.project, with_subnet="", **vlan)
    made = network.find_network(ADMINS, ignore_missing=False)
    home = f"/admin/networks/{made.id}"
    user.form(f"{home}/update", name=ADMINS)
    user.form(f"{home}/ports/create", name=ADMINS)
    sharing = {"action_object_type": "shared_network", "target_tenant": ids.other_project}
    user.form("/admin/rbac_policies/create/", network_id=made.id, **sharing)
    port = network.find_port(ADMINS, ignore_missing=False)
    user.form(f"{home}/ports/{port.id}/update", name=ADMINS)
    network.delete_port(port)
    user.button("/admin/networks/", f"networks__delete__{made.id}")
    assert not network.find_network(ADMINS)


def as_admin(user, network, ids):
    browse_admin(user, ids)
    use_provider_network(user, network, ids)
    user.form("/admin/routers/create/", tenant_id=ids.project, external_network=ids.public)
    user.form(f"/admin/routers/{ids.router}/update", name="renamed")
    user.form("/admin/floating_ips/allocate/", pool=ids.public_subnet, tenant=ids.project)
    user.rest("POST", "qos_policies/", {"name": ADMINS, "description": "", "shared": False})
    policy = network.find_qos_policy(ADMINS, ignore_missing=False)
    rule = {"max_kbps": 1000, "max_burst_kbps": 100, "direction": "egress"}
    user.rest("POST", f"qos/policies/{policy.id}/bandwidth_limit_rules/", rule)
    user.rest("GET", f"qos_policies/{policy.id}/")
    user.rest("DELETE", f"qos_policies/{policy.id}/")


def main():
    cloud, passed = json.load(sys.stdin), []
    member, ids = cloud["member"], SimpleNamespace(**cloud["ids"])
    network = openstack.connect().network
    with tempfile.TemporaryDirectory() as folder:
        start_horizon(folder)
        as_member(User(member["username"], member["password"], passed), network, ids)
        as_admin(User(os.environ["OS_USERNAME"], os.environ["OS_PASSWORD"], passed), network, ids)
    print(f"\n{sum(passed)} of {len(passed)} passed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
