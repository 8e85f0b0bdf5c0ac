"""The Heat environment files, as TripleO's commands wrote them."""

from collections.abc import Iterable, Mapping

from kaon.provision.addressing import Address, Claim
from kaon.provision.fleet import Role
from kaon.provision.node_ports import Member
from kaon.provision.site import CTLPLANE, Network, Site
from kaon.remote.cloud import Json

_SUBNET_FIELDS = ("name", "cidr", "gateway_ip", "dns_nameservers", "ip_version")


def of_networks(networks: Iterable[Network], templates: str) -> Json:
    listed = [network for network in networks if network.name != CTLPLANE]
    maps = {
        "net_ip_version_map": {n.name: n.subnets[0].cidr.version for n in listed},
        "net_cidr_map": {n.name: [str(subnet.cidr) for subnet in n.subnets] for n in listed},
        "net_attributes_map": {network.name: _attributes(network) for network in listed},
    }
    return {
        "resource_registry": {
            "OS::TripleO::Network": f"{templates}/network/deployed_networks.yaml"
        },
        "parameter_defaults": {"DeployedNetworkEnvironment": maps},
    }


def _attributes(network: Network) -> Json:
    own = {key: network.fields[key] for key in ("name", "mtu", "dns_domain")}
    subnets = {
        subnet.name: {key: subnet.fields[key] for key in _SUBNET_FIELDS}
        | {"host_routes": subnet.routes, "tags": sorted(subnet.fields["tags"])}
        for subnet in network.subnets
    }
    return {"network": own | {"tags": sorted(network.fields["tags"])}, "subnets": subnets}


def of_vips(site: Site, claims: list[Claim], templates: str) -> Json:
    by_network = {claim.network.name: claim for claim in claims}
    registry = {}
    for name, claim in by_network.items():
        title = "ControlPlane" if name == CTLPLANE else claim.network.title
        path = f"{templates}/network/ports/deployed_vip_{name}.yaml"
        registry[f"OS::TripleO::Network::Ports::{title}VipPort"] = path
    control: Json = {}
    if vip := by_network.pop(CTLPLANE, None):
        ip, subnet = vip.address(site)
        control = {
            "name": vip.name,
            "fixed_ips": [{"ip_address": ip}],
            "network": {"tags": sorted(vip.network.fields["tags"])},
            "subnets": [{"ip_version": subnet.cidr.version}],
        }
    parameters = {"ControlPlaneVipData": control, "VipPortMap": port_map(site, by_network)}
    return {"resource_registry": registry, "parameter_defaults": parameters}


def of_nodes(site: Site, roles: list[Role], members: list[Member], templates: str) -> Json:
    registry = {
        "OS::TripleO::DeployedServer::ControlPlanePort": (
            f"{templates}/deployed-server/deployed-neutron-port.yaml"
        )
    }
    for member in members:
        for name, claim in member.claims.items():
            if name != CTLPLANE:
                resource = f"OS::TripleO::{member.host.role}::Ports::{claim.network.title}Port"
                registry[resource] = f"{templates}/network/ports/deployed_{name}.yaml"
    addresses = {member.host.key: port_map(site, member.claims) for member in members}
    servers = {
        f"{host.hostname}-{CTLPLANE}": {
            "fixed_ips": [{"ip_address": addresses[host.key][CTLPLANE]["ip_address"]}]
        }
        for host in (member.host for member in members)
    }
    maps = {"DeployedServerPortMap": servers, "NodePortMap": addresses}
    return {"resource_registry": registry, "parameter_defaults": of_roles(roles) | maps}


def of_roles(roles: list[Role]) -> Json:
    parameters: Json = {}
    for role in roles:
        parameters[f"{role.name}Count"] = role.count
        parameters[f"{role.name}HostnameFormat"] = role.hostname_format
        if removed := sorted(host.index for host in role.hosts if not host.provisioned):
            parameters[f"{role.name}RemovalPolicies"] = [{"resource_list": removed}]
    names = {role.generated_name(h.index): h.hostname for role in roles for h in role.hosts}
    return parameters | {"HostnameMap": names}


def port_map(site: Site, claims: Mapping[str, Claim]) -> Json:
    return {name: _spellings(claim.address(site)) for name, claim in claims.items()}


def _spellings(address: Address) -> Json:
    ip, subnet = address
    return {
        "ip_address": ip,
        "ip_subnet": f"{ip}/{subnet.cidr.prefixlen}",
        "ip_address_uri": f"[{ip}]" if subnet.cidr.version == 6 else ip,
    }
