"""What a guest on another project's network gets to say to its neighbours."""

from tests.support.routers import act


def test_a_guest_cannot_take_an_outside_dns_name(ovn, admin):
    network, member = admin.network("10.0.0.0/24", shared=True), ovn.server.user("member")
    fields = {"dns_name": "pkg.example", "dns_domain": "org."}
    ports = member.port(network, fields), admin.port(network, fields)
    ovn.settle()

    def names(port):
        [row] = ovn.rows_of("DNS", "port", port)
        return {name for name in row["records"] if not name.endswith(".arpa")}

    assert names(ports[0]) == {"pkg.example.openstacklocal"}
    assert names(ports[1]) == {"pkg.example.openstacklocal", "pkg.example.org"}


def test_a_guests_router_does_not_advertise_itself(ovn, admin):
    slaac = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    network = admin.network("fd00::/64", subnet=slaac, shared=True)

    def advertisements_of(client):
        port = client.port(network)
        act(client, client.create("router"), "add_router_interface", {"port_id": port["id"]}).ok()
        ovn.settle()
        return ovn.row("Logical_Router_Port", f"lrp-{port['id']}")["ipv6_ra_configs"]

    assert advertisements_of(ovn.server.user("member")) == {}
    assert advertisements_of(admin)["address_mode"] == "slaac"
