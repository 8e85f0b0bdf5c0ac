import uuid


def delete(client, *ports):
    return client.request("POST", "/v2.0/kaon/delete-ports", {"ports": [p["id"] for p in ports]})


def test_ports_go_together_and_free_their_addresses(admin):
    one, other = admin.network("10.0.0.0/24"), admin.network("10.1.0.0/24")
    first, second, kept = admin.port(one), admin.port(other), admin.port(one)
    assert delete(admin, first, second, {"id": str(uuid.uuid4())}).status == 204
    assert admin.list("port", project_id=admin.project_id) == [kept]
    assert admin.port(one)["fixed_ips"] == first["fixed_ips"]


def test_one_refusal_keeps_them_all(admin):
    network, router = admin.network("10.0.0.0/24"), admin.create("router")
    ports = [admin.port(network) for _ in range(3)]
    path = f"/v2.0/routers/{router['id']}/add_router_interface"
    admin.request("PUT", path, {"port_id": ports[1]["id"]}).ok()
    assert delete(admin, *ports).status == 409
    assert len(admin.list("port", network_id=network["id"])) == 3


def test_it_is_for_operators(member):
    assert delete(member, member.port(member.network())).status == 403
