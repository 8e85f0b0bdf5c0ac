"""Whatever is done through the API, the incremental pass alone keeps OVN in step."""

import random
from collections import Counter

from tests.ovn.connected import ConnectedChanges
from tests.ovn.reads import unfollowed_reads
from tests.support import metadata
from tests.support.ovn import Chassis, logged, managed_ovn

STEPS, CONNECTED_STEPS = 300, 150
NOUNS = (
    *("network", "segment", "subnet", "port"),
    *("security_group", "security_group_rule", "address_group"),
)
ABSENT = {"id": "00000000-0000-0000-0000-000000000000", "network_id": None}


class Changes:
    """Each `create_*` and `update_*` gives the fields of a request, which may well be refused."""

    def __init__(self, admin, hosts, seed):
        self.admin, self.hosts = admin, hosts
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def step(self, number):
        """What was tried, and the reply."""
        noun = self.pick([*NOUNS, "port", "port", "subnet"])
        verb = self.pick(["create"] * 3 + ["update"] * 3 + ["delete"])
        item = self.any(noun)
        if noun == "segment" and verb == "update":  # a segment has nothing to update: take a first
            item = self.any(noun, network_id=self.any("network")["id"])
        if verb == "delete" or not hasattr(self, f"{verb}_{noun}"):
            return f"delete {noun}", self.admin.remove(noun, item)
        if verb == "create":
            fields = getattr(self, f"create_{noun}")()
            return f"create {noun}", self.admin.post(noun, fields, description=f"{number:06}")
        return f"update {noun}", getattr(self, f"update_{noun}")(item)

    def any(self, noun, **filters):
        """One of the newest few. Descriptions count up, so that random IDs decide nothing."""
        items = self.admin.list(noun, filters, fields=["id", "description", "network_id"])
        if not filters:
            items = [item for item in items if (item["description"] or "").isdigit()]
        items.sort(key=lambda item: item["description"] or "")
        return self.pick(items[-4:] or [ABSENT])

    def some(self, **fields):
        return {name: value for name, value in fields.items() if self.random.random() < 0.4}

    def physical(self, prefix=""):
        fields = {
            "network_type": "vlan",
            "physical_network": self.pick(["physnet0", "physnet1"]),
            "segmentation_id": self.random.randint(1, 4094),
        }
        return {prefix + name: value for name, value in fields.items()}

    def create_network(self):
        return self.pick([{}, self.physical("provider:")])

    def update_network(self, network):
        fields = [
            {"mtu": self.random.randint(1280, 1400)},
            {"dns_domain": self.pick(["", "a.example.", "b.example."])},
            {"name": str(self.random.random())},
            {"provider:segmentation_id": self.random.randint(1, 4094)},
        ]
        return self.admin.put("network", network, self.pick(fields))

    def create_segment(self):
        fields = self.pick([self.physical(), {"network_type": "geneve"}])
        return {"network_id": self.any("network")["id"], **fields}

    def create_subnet(self):
        network_id, number = self.any("network")["id"], self.random.randint(0, 255)
        mode = self.pick([None, "slaac", "dhcpv6-stateful", "dhcpv6-stateless"])
        four = {"ip_version": 4, "cidr": f"10.0.{number}.0/24"}
        six = {"ip_version": 6, "cidr": f"fd00:{number}::/64", "ipv6_address_mode": mode}
        routed = self.some(segment_id=self.any("segment", network_id=network_id)["id"])
        return {"network_id": network_id, **self.pick([four, four, six]), **routed}

    def update_subnet(self, subnet):
        fields = [
            {"enable_dhcp": self.pick([True, False])},
            {"gateway_ip": None},
            {"dns_nameservers": self.pick([[], ["10.0.0.53"], ["fd00::53"]])},
            {"host_routes": [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]},
            {"segment_id": self.any("segment", network_id=subnet["network_id"])["id"]},
        ]
        return self.admin.put("subnet", subnet, self.pick(fields))

    def port_fields(self):
        filtering = [
            {"port_security_enabled": True, "security_groups": [self.any("security_group")["id"]]},
            {"port_security_enabled": False, "security_groups": [], "allowed_address_pairs": []},
            {"allowed_address_pairs": [{"ip_address": "10.8.0.0/16"}]},
            {},
        ]
        return self.pick(filtering) | self.some(
            **{"binding:host_id": self.pick(["", "unknown", *self.hosts])},
            device_owner=self.pick(["compute:nova", "network:dhcp"]),
            admin_state_up=self.pick([True, False]),
            dns_name=self.pick(["", "web", "db"]),
            extra_dhcp_opts=[{"opt_name": "mtu", "opt_value": self.pick([None, "1300"])}],
        )

    def create_port(self):
        return {"network_id": self.any("network")["id"], **self.port_fields()}

    def update_port(self, port):
        subnet = self.any("subnet", network_id=port["network_id"])
        fields = [{"fixed_ips": [{"subnet_id": subnet["id"]}]}, {"mac_address": None}]
        return self.admin.put("port", port, self.pick([*fields, *[self.port_fields()] * 3]))

    def create_security_group(self):
        return {}

    def update_security_group(self, group):
        return self.admin.put("security_group", group, stateful=self.pick([True, False]))

    def create_security_group_rule(self):
        remotes = [
            {"remote_group_id": self.any("security_group")["id"]},
            {"remote_address_group_id": self.any("address_group")["id"]},
            {"remote_ip_prefix": "10.0.0.0/8"},
        ]
        return {
            "security_group_id": self.any("security_group")["id"],
            "direction": self.pick(["ingress", "egress"]),
            "protocol": self.pick([None, "tcp", "icmp"]),
            **self.pick(remotes),
        }

    def create_address_group(self):
        return {"addresses": ["10.0.0.0/24"]}

    def update_address_group(self, group):
        path = f"/v2.0/address-groups/{group['id']}/{self.pick(['add', 'remove'])}_addresses"
        body = {"addresses": [self.pick(["10.0.0.0/24", "fd00::/64"])]}
        return self.admin.request("PUT", path, body)


def run(ovn, changes, steps, *, settle_every):
    """How often each kind of change succeeded."""
    done = Counter()
    for step in range(steps):
        what, reply = changes.step(step)
        assert reply.status < 500, (what, reply.raw)
        done[what] += reply.status < 300
        if step % settle_every == 0:  # a later change could hide a missed one
            ovn.settle()
    ovn.settle()
    assert done.total() > steps / 2, done
    assert unfollowed_reads(ovn.server) == set()
    return done


def test_random_changes_end_with_an_empty_diff(new_database, ovn_tools):
    database = new_database()
    # One of the two runs also has the metadata service's rows.
    with managed_ovn(database=database, config=metadata.CONFIG if database else "") as ovn:
        mappings = "physnet0:br-0", "physnet0:br-0,physnet1:br-1"
        chassis = [Chassis(ovn, None, own, "enable-chassis-as-gw").register() for own in mappings]
        hosts, seed = [one.host for one in chassis], bool(database)

        connected = ConnectedChanges(ovn.admin, hosts, seed)
        ovn.settle()
        assert unfollowed_reads(ovn.server) == set()
        done = run(ovn, connected, CONNECTED_STEPS, settle_every=1)
        assert all(done[change.__name__] for change in connected.changes), done

        done = run(ovn, Changes(ovn.admin, hosts, seed), STEPS, settle_every=10)
        assert all(done[f"create {noun}"] for noun in NOUNS), done
        assert ovn.parse_errors() == []
        assert len(logged(ovn.server, "leading OVN")) == 1, ovn.server.log
        assert logged(ovn.server, "OVN refused an object") == []
