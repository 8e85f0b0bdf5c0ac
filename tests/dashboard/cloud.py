"""A small cloud with something to see in every view. Its hosts are only rows in OVN."""

from itertools import permutations

from kaon.ovn.compile import tunnels
from tests.bandwidth.helpers import HOST, Policy
from tests.support import routers
from tests.support.ovn import Chassis
from tests.support.waiting import eventually

MAPPINGS = "physnet0:br-physnet0,physnet1:br-physnet1"
OPTIONS = (
    "enable-chassis-as-gw,"
    "resource_provider_bandwidths=br-physnet0:10000000:10000000;br-physnet1:1000000:"
)


class Cloud:
    def __init__(self, ovn):
        self.ovn, self.server, self.admin = ovn, ovn.server, ovn.admin
        self.hosts = {
            name: Chassis(ovn, name, MAPPINGS, OPTIONS).register() for name in ("host1", "host2")
        }
        self.shop = self.server.project("member")
        renamed = {"project": {"name": "shop"}}
        self.admin.request("PATCH", f"/identity/v3/projects/{self.shop.project_id}", renamed).ok()
        self._add_networks()
        self._add_routers()
        self._raise_tunnels()
        self._add_ports()
        self._bring_up()

    def set_bfd(self, next_hop, status):
        """As the host that carries the gateway would."""
        [session] = self.ovn.rows("BFD", f"dst_ip={next_hop}", database="sb")
        self.ovn.sbctl("set", "BFD", session["_uuid"], f"status={status}")

    def answer_bfd(self):
        """Until all sessions are up. Kaon restarts those that are down, which can undo a write."""

        def are_up():
            sessions = self.ovn.rows("BFD", "status!=up", database="sb")
            for session in sessions:
                self.set_bfd(session["dst_ip"], "up")
            self.ovn.sync()
            return not sessions and routers.paths(self.admin, self.edge, "status") == ["ACTIVE"] * 2

        eventually(are_up, 60)

    def _add_networks(self):
        admin, shop = self.admin, self.shop
        vlans = {"network_type": "vlan", "physical_network": "physnet0"}
        gold = {"name": "gold", "project_id": shop.project_id, "minimum": 200, "maximum": 203}
        admin.create("network_segment_range", vlans | gold)
        self.networks = {
            "isp-a": routers.external(admin, "172.24.0.0/24", physnet="physnet0", name="isp-a"),
            "isp-b": routers.external(admin, "172.24.1.0/24", physnet="physnet1", name="isp-b"),
            "web": shop.network("10.0.1.0/24", name="web"),
            "db": shop.network("10.0.2.0/24", name="db"),
            "office": admin.network("10.1.0.0/24", name="office"),
            "storage": admin.network("10.9.0.0/24", name="storage"),
        }

    def _add_routers(self):
        a, b, web, db, office, _ = self.networks.values()
        fields = {"name": "edge", "project_id": self.shop.project_id, **routers.ECMP_AND_BFD}
        gateways = map(routers.gateway, (a, b))
        self.edge = routers.new_router(self.admin, *gateways, inside=[web, db], **fields)
        routers.new_router(self.admin, routers.gateway(b), inside=[office], name="office")

    def _raise_tunnels(self):
        """Or Kaon would soon take one host for cut off, and move its gateways."""
        for host, peer in permutations(self.hosts.values()):
            name = tunnels.port_name(host.id, peer.id)
            eventually(lambda name=name: self.ovn.rows("Logical_Switch_Port", f"name={name}"))
            host.claim({"id": name})

    def _add_ports(self):
        policy = Policy.guaranteeing(self.admin, 4_500_000, 1_000_000, name="fast", shared=True)

        def port(name, network, host, **fields):
            fields |= {"name": name, "project_id": self.shop.project_id, HOST: host}
            return self.admin.port(self.networks[network], fields)

        self.ports = {
            name: port(name, network, host, qos_policy_id=policy.id)
            for name, network, host in [
                ("web-1", "web", "host1"),
                ("web-2", "web", "host1"),
                ("db-1", "db", "host2"),
                ("one-too-many", "web", "host1"),
            ]
        }

    def _bring_up(self):
        self.ovn.sync()
        claims = {p["id"]: p[HOST] for p in self.ports.values() if p["binding:vif_type"] == "ovs"}
        for router in self.admin.list("router"):
            claims |= {f"cr-lrp-{p['port_id']}": p["hosts"][0] for p in router["gateway_paths"]}
        for port_id, host in claims.items():
            self.hosts[host].claim({"id": port_id})
        self.answer_bfd()
