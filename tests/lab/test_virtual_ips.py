from tests.support.waiting import eventually

VIP = "10.0.0.100"


def test_a_reserved_address_follows_the_guest_that_announces_it(lab):
    network = lab.admin.network("10.0.0.0/24")
    reserved = lab.admin.port(network, fixed_ips=[{"ip_address": VIP}])
    pair = {"allowed_address_pairs": [{"ip_address": VIP}]}
    holders = [lab.guest(network, host, **pair) for host in ("host1", "host2")]
    client = lab.guest(network, "host1", port_security_enabled=False)
    rule = {"security_group_id": reserved["security_groups"][0], "remote_ip_prefix": "10.0.0.0/24"}
    rule = lab.admin.create("security_group_rule", rule, direction="ingress")
    lab.wait_for_ovn()
    for holder in holders:
        lab.output(holder, "sh", "-c", f"ip addr add {VIP}/32 dev eth0; busybox arping -Uc1 {VIP}")
        eventually(lambda: lab.pings(client, VIP), what="the virtual IP")
        assert holder["mac_address"] in lab.output(client, "ip", "neigh", "show", VIP)
        lab.output(holder, "ip", "addr", "del", f"{VIP}/32", "dev", "eth0")

    lab.admin.delete("security_group_rule", rule)
    for holder in holders:
        lab.admin.update("port", holder, allowed_address_pairs=[])
    lab.wait_for_ovn()
    assert lab.nbctl("lsp-get-type", reserved["id"]).strip() == ""
