"""The answers for a guest that Nova does not know, in Nova's formats."""

from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from ipaddress import ip_interface, ip_network

import msgspec

from kaon.host.agents.metadata.guests import Caller, Guest, Nic
from kaon.host.agents.metadata.wire import Answer, Question
from kaon.networking.model.metadata import Addressing

Document = Mapping[str, object]

# Those of Nova's that have network_data.json.
VERSIONS = (
    *("2015-10-15", "2016-06-30", "2016-10-06", "2017-02-22", "2018-08-27", "2020-10-14"),
    "latest",
)
EC2_VERSIONS = "2009-04-04", "latest"


def answer(caller: Caller, question: Question) -> Answer:
    path = question.target.decode("latin-1").partition("?")[0]
    if question.method != b"GET":
        return Answer.refusal(HTTPStatus.METHOD_NOT_ALLOWED)
    match [part for part in path.split("/") if part]:
        case []:
            return Answer(HTTPStatus.OK, "\n".join(EC2_VERSIONS).encode())
        case [version, "meta-data", *rest] if version in EC2_VERSIONS and len(rest) < 2:
            values = _ec2_values(caller)
            if text := values.get(rest[0]) if rest else "\n".join(values):
                return Answer(HTTPStatus.OK, text.encode())
        case ["openstack"]:
            return Answer(HTTPStatus.OK, "\n".join(VERSIONS).encode())
        case ["openstack", version] if version in VERSIONS:
            return Answer(HTTPStatus.OK, "\n".join(_FILES).encode())
        case ["openstack", version, name] if version in VERSIONS and name in _FILES:
            document = msgspec.json.encode(_FILES[name](caller.guest))
            return Answer(HTTPStatus.OK, document, b"application/json")
    return Answer.refusal(HTTPStatus.NOT_FOUND)


def _ec2_values(caller: Caller) -> Mapping[str, str]:
    """cloud-init reads these too, and tries for five seconds if there are none."""
    hostname = caller.guest.nics[0].description.hostname
    values = {"hostname": hostname, "instance-id": caller.guest.id, "local-hostname": hostname}
    own = (ip_interface(each.address) for each in caller.nic.description.addressing)
    if address := next((each.ip for each in own if each.version == 4), None):
        values["local-ipv4"] = str(address)
    return values


def _meta_data(guest: Guest) -> Document:
    hostname = guest.nics[0].description.hostname
    return {
        "uuid": guest.id,
        "name": hostname,
        "hostname": hostname,
        "project_id": guest.project_id,
        "launch_index": 0,
        "devices": [],
    }


def _network_data(guest: Guest) -> Document:
    placed = [(nic, each) for nic in guest.nics for each in nic.description.addressing]
    resolvers = dict.fromkeys(address for _, each in placed for address in each.resolvers)
    return {
        "links": [_link(nic) for nic in guest.nics],
        "networks": [{"id": f"network{n}", **_network(*each)} for n, each in enumerate(placed)],
        "services": [{"type": "dns", "address": address} for address in resolvers],
    }


def _link_id(port_id: str) -> str:
    return f"tap{port_id[:11]}"


def _link(nic: Nic) -> Document:
    link = {"id": _link_id(nic.port_id), "vif_id": nic.port_id, "mtu": nic.description.mtu}
    if nic.parent_id:
        under = {"vlan_link": _link_id(nic.parent_id), "vlan_id": nic.tag}
        return {**link, "type": "vlan", "vlan_mac_address": nic.mac, **under}
    return {**link, "type": "ovs", "ethernet_mac_address": nic.mac}


def _network(nic: Nic, addressing: Addressing) -> Document:
    network = {
        "type": addressing.method,
        "link": _link_id(nic.port_id),
        "network_id": nic.description.network_id,
    }
    if addressing.method not in ("ipv4", "ipv6"):
        return network
    interface = ip_interface(addressing.address)
    return {
        **network,
        "ip_address": str(interface.ip),
        "netmask": str(interface.netmask),
        "routes": list(_routes(addressing)),
        "services": [{"type": "dns", "address": address} for address in addressing.resolvers],
    }


def _routes(addressing: Addressing) -> Iterator[Document]:
    for destination, nexthop in addressing.routes:
        to = ip_network(destination)
        yield {"network": str(to.network_address), "netmask": str(to.netmask), "gateway": nexthop}


_FILES: Mapping[str, Callable[[Guest], Document]] = {
    "meta_data.json": _meta_data,
    "network_data.json": _network_data,
    "vendor_data.json": lambda _: {},
}
