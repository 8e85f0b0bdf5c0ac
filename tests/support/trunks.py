"""Requests for trunks."""


def tagged(port, tag):
    return {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": tag}


def add_subports(client, trunk, *entries):
    return client.request("PUT", f"/v2.0/trunks/{trunk['id']}/add_subports", {"sub_ports": entries})


def remove_subports(client, trunk, *ports):
    body = {"sub_ports": [{"port_id": port["id"]} for port in ports]}
    return client.request("PUT", f"/v2.0/trunks/{trunk['id']}/remove_subports", body)
