"""Shorthand for the routers' API."""

from tests.support.client import path_of

ECMP_AND_BFD = {"enable_default_route_ecmp": True, "enable_default_route_bfd": True}


def act(client, router, action, body):
    return client.request("PUT", path_of("router", router["id"], action), body)


def change_gateways(client, router, verb, *gateways):
    """`verb` is add, update or remove. Returns the Reply."""
    body = {"router": {"external_gateways": gateways}}
    return act(client, router, f"{verb}_external_gateways", body)


def gateway(network, *addresses):
    named = {"external_fixed_ips": [{"ip_address": address} for address in addresses]}
    return {"network_id": network["id"], **(named if addresses else {})}


def external(admin, *cidrs, physnet=None, **fields):
    flat = {"provider:network_type": "flat", "provider:physical_network": physnet}
    fields |= {"router:external": True, **(flat if physnet else {})}
    return admin.network(*cidrs, subnet={"enable_dhcp": False}, **fields)


def attach(client, router, *networks):
    """Give the router an interface on each of their subnets."""
    for subnet_id in (key for network in networks for key in network["subnets"]):
        act(client, router, "add_router_interface", {"subnet_id": subnet_id}).ok()


def add_default_pool(admin):
    """For the networks that projects get on demand."""
    pool = {"name": "default", "prefixes": ["10.250.0.0/16"], "default_prefixlen": 26}
    return admin.create("subnetpool", pool, is_default=True, shared=True)


def new_router(client, *gateways, inside=(), **fields):
    router = client.create("router", fields)
    attach(client, router, *inside)
    return change_gateways(client, router, "add", *gateways).ok()["router"]


def disconnect(client, router):
    """Remove its gateways, and what needs them."""
    for floating in client.list("floatingip", router_id=router["id"]):
        delete_floating_ip(client, floating)
    client.update("router", router, routes=[])
    change_gateways(client, router, "update").ok()


def delete_router(client, router):
    disconnect(client, router)
    owned = {"device_id": router["id"], "device_owner": "network:router_interface"}
    for port in client.list("port", owned):
        act(client, router, "remove_router_interface", {"port_id": port["id"]}).ok()
    client.delete("router", router)


def floating_ip(client, network, port, **fields):
    return client.create(
        "floatingip", fields, floating_network_id=network["id"], port_id=port["id"]
    )


def forwardings_path(floating, forwarding=None):
    path = path_of("floatingip", floating["id"], "port_forwardings")
    return f"{path}/{forwarding['id']}" if forwarding else path


def forwarding(port, external, internal=None, protocol="tcp"):
    """The fields of one. The ports are numbers, or ranges as text."""
    ports = {"external_port": external, "internal_port": internal or external}
    return {
        "protocol": protocol,
        "internal_port_id": port["id"],
        "internal_ip_address": port["fixed_ips"][0]["ip_address"],
        **{f"{k}_range" if isinstance(v, str) else k: v for k, v in ports.items()},
    }


def forward(client, floating, *arguments, **more):
    """Takes what `forwarding` does, and returns the Reply."""
    body = {"port_forwarding": forwarding(*arguments) | more}
    return client.request("POST", forwardings_path(floating), body)


def delete_floating_ip(client, floating):
    for each in client.show("floatingip", floating)["port_forwardings"]:
        client.request("DELETE", forwardings_path(floating, each)).ok()
    client.delete("floatingip", floating)


def public_addresses(router):
    """The first of each gateway, in order."""
    return [g["external_fixed_ips"][0]["ip_address"] for g in router["external_gateways"]]


def paths(client, router, field):
    return [path[field] for path in client.show("router", router)["gateway_paths"]]
