"""Taking Neutron's rows over in place, and giving them back. `make adoption` has a real Neutron."""

from contextlib import ExitStack, closing, suppress

import pytest

from kaon.errors import KaonError
from kaon.host import programs
from kaon.networking.model.routers import GATEWAY_HOSTS
from kaon.ovn import connect, inheritance, reconciler
from kaon.ovn.northbound import Northbound
from kaon.ovn.rows import OWNER_KEY
from kaon.ovn.takeover import giving_back, neutron, plan, recording, snapshot, succession
from kaon.settings import Settings
from kaon.store.database import Database
from tests.ovn import neutron_rows
from tests.ovn.neutron_rows import address
from tests.support.ovn import TRUSTED_TUNNELS, Chassis, Ovn, OwnOvn, logged
from tests.support.server import Server
from tests.support.waiting import eventually

GONE = {"dns", "stale", "hosts", "snat", "meter", "band", "forwarding"}


class Killed(Exception):
    pass


class Adopted:
    """Just after `kaon adopt`. The server is stopped."""

    def __init__(self, ovn, own, stack):
        self.ovn, self.server = ovn, ovn.server
        for _ in range(2):
            Chassis(ovn, cms_options="enable-chassis-as-gw").register()
        self.cloud = neutron_rows.Cloud(ovn.admin)
        ovn.wait_until(pending=0)
        ovn.settle()
        self.server.stop()
        self.settings = Settings(ovn_northbound=own.address("nb"), ovn_southbound=own.address("sb"))
        self.database = stack.enter_context(closing(Database(self.server.database)))
        self.hosts = [host.agent_id for host in self.database.read(GATEWAY_HOSTS.find)]
        with self.north() as north:
            self.made = neutron_rows.Rows(north, self.cloud, self.hosts).made
        del self.made[None]
        neutrons = self.rows().keys()
        neutron_rows.add_strangers(ovn, self.cloud)
        self.strangers = {u: row for u, row in self.rows().items() if u not in neutrons}
        ovn.nbctl("--wait=sb", "sync")
        self.before = self.rows()
        recording.save_northbound(self.database, self.settings)

    def north(self):
        return closing(connect.to_northbound(self.settings))

    def rows(self):
        """Less what changes with each heartbeat."""
        found = {row.uuid: row for row in snapshot.take(self.settings)}
        for row in found.values():
            for name in row.columns.keys() - {"options", "external_ids"}:
                if row.table == "NB_Global":
                    del row.columns[name]
        return found

    def datapaths(self):
        tables = "Datapath_Binding", "Port_Binding"
        rows = (row for table in tables for row in self.ovn.rows(table, database="sb"))
        moving = self.made["stale"], self.cloud.racked["id"], self.cloud.racks[1].id
        staying = (row for row in rows if not any(key in str(row) for key in moving))
        return {(row["_uuid"], row["tunnel_key"]) for row in staying}

    def reaches(self, source, number):
        """Whether a new connection from this port arrives at `db`."""
        db = self.cloud.db
        flow = (
            f'inport == "{source["id"]}" && eth.src == {source["mac_address"]}'
            f" && eth.dst == {db['mac_address']} && ip4.src == {address(source)}"
            f" && ip4.dst == {address(db)} && ip.ttl == 64 && tcp.dst == {number}"
        )
        options = [f"--db={self.settings.ovn_southbound}", "--minimal", "--no-friendly-names"]
        return f'output("{db["id"]}")' in programs.run(
            "ovn-trace", *options, *["--ct=new"] * 4, flow
        )

    def write_once(self):
        """A first pass that is killed after one transaction. False if it had nothing to write."""

        def transact(operations):
            north.transact(operations)
            raise Killed

        with self.north() as north, suppress(Killed):
            northbound = Northbound(north, self.database.read(inheritance.load))
            first_pass = reconciler.Reconciler(self.database, self.settings, northbound)
            for owners in self.database.read(lambda tx: succession.moves(tx, northbound)):
                first_pass.write_together(owners, transact)
            first_pass.write(first_pass.everything(), transact)
            return False
        return True

    def give_back(self):
        giving_back.give_back(self.database, self.settings)

    def trouble(self, words):
        eventually(lambda: words in (self.ovn.status()["trouble"] or ""), what=words)


@pytest.fixture
def adopted(ovn_tools):
    with ExitStack() as stack:
        own = stack.enter_context(OwnOvn())
        config = f"{TRUSTED_TUNNELS}[DEFAULT]\nagent_down_time = 2\n"
        ovn = stack.enter_context(own.served(config=config))
        yield Adopted(ovn, own, stack)
        assert "Traceback" not in ovn.server.log


def test_each_step_of_a_takeover_forwards_alike_and_a_kill_loses_nothing(adopted, monkeypatch):
    ovn, cloud, made = adopted.ovn, adopted.cloud, adopted.made
    kinds = plan.forwarding_differences(adopted.database, adopted.settings)
    told = {(kind.table, kind.what): kind for kind in kinds}
    assert '"logical_ip":"0.0.0.0/0"' in str(told["NAT", "removed"])
    assert str(told["ACL", "priority"]) == "ACL: priority, 2 rows. cloud all: 1000 -> 1001"
    assert not {("DHCP_Options", "options:server_mac"), ("Logical_Router", "added")} & told.keys()
    assert adopted.rows() == adopted.before

    monkeypatch.setattr(reconciler, "BATCH", 1)
    datapaths, steps = adopted.datapaths(), 0
    while adopted.write_once():
        assert (steps := steps + 1) < 40
        ovn.nbctl("--wait=sb", "sync")
        verdicts = [adopted.reaches(p, n) for p in (cloud.web, cloud.admin) for n in (5432, 22)]
        assert verdicts == [True, False, False, True], steps
        rows = adopted.rows()
        assert rows[made["web"]].columns["dhcpv4_options"] == made["dhcp4"]
        assert sorted(r.columns["type"] for r in rows.values() if r.table == "NAT") == [
            *("dnat_and_snat", "snat", "snat")
        ]
        assert any("web" in r.columns["records"] for r in rows.values() if r.table == "DNS")
        assert adopted.datapaths() >= datapaths
        together = {made["racked"], made["rack1"]}
        assert any(row.columns.get("ports") == together for row in rows.values())
    assert steps > 12

    assert {label for label, uuid in made.items() if uuid not in rows} == GONE
    assert {u: row for u, row in rows.items() if OWNER_KEY not in row.labels} == {
        **adopted.strangers,
        **{u: row for u, row in adopted.before.items() if row.table == "NB_Global"},
    }
    for label in "inside", "router":
        assert len(rows[made[label]].columns["load_balancer"]) == 1
    config = rows[made["inside"]].columns["other_config"]
    assert config["requested-tnl-key"] == "77"
    assert "mcast_snoop" not in config
    assert rows[made["dhcp4"]].columns["options"]["server_mac"] == neutron_rows.DHCP_MAC
    assert rows[made["dhcp6"]].columns["options"]["server_id"] == neutron_rows.DHCP6_MAC
    hosts = sorted(ovn.rows("Gateway_Chassis"), key=lambda row: -row["priority"])
    assert [row["chassis_name"] for row in hosts] == adopted.hosts
    assert not any(row["label"] for row in ovn.rows("ACL"))


def test_kaon_waits_for_neutron_takes_over_and_gives_back(adopted):
    ovn, server, cloud, made = adopted.ovn, adopted.server, adopted.cloud, adopted.made

    def stamp(number):
        label = f'external_ids:"neutron:revision_number"={number}'
        ovn.nbctl("set", "Logical_Switch_Port", cloud.web["id"], label)

    with adopted.north() as maintenance_worker:
        maintenance_worker.request_lock(neutron.LOCK)
        server.start()
        adopted.trouble("Neutron is still running: its maintenance worker")
        [finding] = server.admin.request("GET", "/v2.0/kaon/findings").ok()["findings"][:1]
        assert "Neutron is still running" in str(finding)
        assert "Neutron is still" in logged(server, "OVN is not being kept in step")[-1]["cause"]
        assert adopted.rows() == adopted.before
        ovn.nbctl("pg-set-ports", made["sg-web"], cloud.web["id"], cloud.admin["id"])
        for port in cloud.gateway, cloud.db:  # the first is Neutron's housekeeping
            ovn.nbctl("set", "Logical_Switch_Port", port["id"], "options:requested-chassis=far")
        stamp(4)
    adopted.trouble("Neutron changed 2 northbound rows after `kaon adopt` had read the cloud")
    ovn.nbctl("clear", "Logical_Switch_Port", cloud.db["id"], "options")
    before = adopted.rows()
    before[made["sg-web"]].columns["ports"].remove(made["admin"])
    # Nova has given a port to a server, which changes nothing but a label.
    attached = "Logical_Switch_Port", cloud.db["id"], "external_ids", '"neutron:device_id"=a'
    ovn.nbctl("add", *attached)
    adopted.trouble("Neutron changed 2 northbound rows")
    ovn.nbctl("remove", *attached)
    with ovn.writes() as transactions:
        ovn.nbctl("pg-set-ports", made["sg-web"], cloud.web["id"])
        ovn.wait_until(60, trouble=None)  # it rests for up to ten seconds after a refused start
        ovn.settle()
    [move] = (each for each in transactions if made["rack1"] in str(each))
    assert made["racked"] in str(move)
    assert made["web"] not in str(move)
    assert made["inside"] in adopted.rows()
    assert ovn.status()["repaired_rows"] == 0

    stamp(5)
    adopted.trouble("Neutron is still running: it has written")
    assert (
        "neutron:revision_number" in ovn.row("Logical_Switch_Port", cloud.web["id"])["external_ids"]
    )
    ovn.settle()

    server.admin.delete("floatingip", cloud.floating)
    server.admin.delete("port", cloud.admin)
    server.admin.update("port", cloud.web, security_groups=[cloud.groups["db"]["id"]])
    server.admin.port(server.admin.network("10.1.0.0/24"))
    server.admin.port(cloud.inside)
    ovn.settle()
    with pytest.raises(KaonError, match="Kaon is still running"):
        adopted.give_back()
    with pytest.raises(KaonError, match="A Kaon has already written"):
        recording.save_northbound(adopted.database, adopted.settings)
    server.stop()
    ovn.nbctl("lsp-add", made["inside"], cloud.admin["id"])
    with pytest.raises(KaonError, match="refused Neutron's rows, and changed nothing"):
        adopted.give_back()
    assert adopted.database.read(inheritance.stage) == inheritance.TAKEN
    ovn.nbctl("lsp-del", cloud.admin["id"], "--", "lsp-add", made["inside"], "later")
    later = ovn.row("Logical_Switch_Port", "later")["_uuid"]
    before[later] = adopted.rows()[later]
    before[made["inside"]].columns["ports"].add(later)
    adopted.give_back()
    assert adopted.rows() == before

    refused = server.kaon("serve", "--listen", server.listen, *server.arguments, timeout=30)
    assert refused.returncode == 1
    assert "has given OVN back to Neutron" in refused.stderr
    assert adopted.rows() == before
    with pytest.raises(KaonError, match="already has its rows back"):
        adopted.give_back()

    # One that adopted nothing leaves Neutron's rows alone.
    with Server(*server.arguments[:4], ovn="auto") as other:
        other.admin.port(other.admin.network("10.1.0.0/24"))
        eventually(lambda: "`kaon adopt`" in (Ovn(other).status()["trouble"] or ""))
    after = adopted.rows()
    assert after.keys() == before.keys()
    assert {row.table for u, row in after.items() if row != before[u]} <= {"NB_Global"}
