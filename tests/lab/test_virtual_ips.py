from tests.api.helpers import addresses, fixed, provider
from tests.doctor.helpers import Doctor
from tests.support import routers
from tests.support.nova import of_new_server
from tests.support.waiting import eventually

VIP = "10.0.0.100"
# By address, the guest's device that it is put on. The last two are keepalived's `use_vmac`.
DEVICES = {VIP: "eth0", "fd00::100": "eth0", "10.0.0.101": "vrrp4", "fd00::101": "vrrp6"}
VRRP_MACS = {"vrrp4": "00:00:5e:00:01:33", "vrrp6": "00:00:5e:00:02:33"}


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


def shell(lab, guest, *commands):
    lab.output(guest, "sh", "-ec", "\n".join(commands))


def set_up_ipv6(lab, guest, router_address):
    own = f"ip addr replace {addresses(guest)[1]}/64 dev eth0 nodad"
    shell(lab, guest, own, f"ip route replace ::/0 via {router_address}")


def take_over(lab, holder):
    """As keepalived does. Linux announces an IPv6 address itself, when it has checked it."""
    commands = ["echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore"]
    for device, mac in VRRP_MACS.items():
        commands += [f"ip link add {device} link eth0 address {mac} up type macvlan"]
    for address, device in DEVICES.items():
        if ":" in address:
            commands += [f"echo 1 >/proc/sys/net/ipv6/conf/{device}/ndisc_notify"]
            commands += [f"ip addr add {address}/64 dev {device} metric 2000"]
        else:
            commands += [f"ip addr add {address}/24 dev {device} metric 2000"]
            commands += [f"busybox arping -Uc1 -w0 -I {device} {address}"]
    shell(lab, holder, *commands)


def give_up(lab, holder):
    plain = (f"ip addr flush dev eth0 to {ip}" for ip, on in DEVICES.items() if on == "eth0")
    shell(lab, holder, *plain, *(f"ip link del {device}" for device in VRRP_MACS))


def test_routed_packets_and_floating_ips_follow_it_with_or_without_vrrps_mac(lab):
    admin, open_to_all = lab.admin, {"port_security_enabled": False}
    inside, far = (
        admin.network("10.0.0.0/24", "fd00::/64"),
        admin.network("10.0.1.0/24", "fd01::/64"),
    )
    outside = routers.external(admin, "172.24.7.0/24", **provider("vlan", "public", 1407))
    router = routers.new_router(admin, routers.gateway(outside), inside=[inside, far])
    group = admin.create("security_group")
    for ethertype in "IPv4", "IPv6":
        rule = {"direction": "ingress", "ethertype": ethertype, "security_group_id": group["id"]}
        admin.create("security_group_rule", rule)
    # Octavia's port is disabled, and is there before its amphorae. The others come after them.
    octavias = {"device_owner": "Octavia", "device_id": "lb-1", "admin_state_up": False}
    virtual = [admin.port(inside, fixed(VIP, "fd00::100") | octavias)]
    pairs = [
        {"ip_address": address} | ({"mac_address": VRRP_MACS[on]} if on in VRRP_MACS else {})
        for address, on in DEVICES.items()
    ]
    holders = {
        host: lab.guest(inside, host, allowed_address_pairs=pairs, security_groups=[group["id"]])
        for host in ("host1", "host2")
    }
    virtual += [admin.port(inside, fixed(address)) for address in ("10.0.0.101", "fd00::101")]
    floating = [routers.floating_ip(admin, outside, port) for port in virtual[:2]]
    routed, public = (lab.guest(network, "host1", **open_to_all) for network in (far, outside))
    set_up_ipv6(lab, routed, "fd01::")
    boot = {"binding:host_id": "host1", **of_new_server()}
    assert admin.put("port", virtual[1], boot).status == 400
    lab.wait_for_ovn()

    def parents_hosts():
        shown = (admin.show("port", port)["binding:vif_details"] for port in virtual)
        return {details.get("parent_hostname") for details in shown}

    paths = [(routed, address) for address in DEVICES]
    paths += [(public, each["floating_ip_address"]) for each in floating]
    for host, holder in holders.items():
        set_up_ipv6(lab, holder, "fd00::")
        take_over(lab, holder)
        for client, address in paths:
            eventually(lambda c=client, a=address: lab.pings(c, a), what=f"{address} on {host}")
        eventually(lambda h=host: parents_hosts() == {h}, what=f"the ports to show {host}")
        for client, address in paths:
            trace = Doctor(admin).trace(client, address)
            assert trace["steps"][-1]["objects"][0]["id"] == holder["id"], trace
            assert trace["outcome"] == trace["way_back"]["outcome"] == "delivered", trace
        give_up(lab, holder)
    routers.delete_router(admin, router)
