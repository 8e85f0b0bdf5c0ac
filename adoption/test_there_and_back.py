"""From Neutron to Kaon and back under traffic, by the runbook. The tests are its steps."""

import re
import time
from contextlib import ExitStack, contextmanager

import pytest

from adoption import streams
from adoption.runbook import Runbook
from adoption.streams import Askers, Download, Pings
from interop.cloud import HOSTS
from tests.support.lab import refused
from tests.support.traffic import INTERNET, PORT
from tests.support.waiting import eventually

MOST_LOST = 1


def address(port):
    return port["fixed_ips"][0]["ip_address"]


def complaints(log):
    """What Neutron's check would repair."""
    assert "Neutron OVN DB sync completed" in log
    return set(re.findall(r"(?m) (?:WARNING|ERROR) neutron\.\S+ \[.*?\] (.*)", log))


class Journey:
    def __init__(self, cloud, stack):
        self.cloud, self.kaon = cloud, cloud.new_kaon()
        self.runbook = Runbook(cloud, self.kaon)
        lab, made = cloud.lab, cloud.made
        web, db, vlan = made["p-web"], made["p-db"], made["p-vlan"]
        ways = {
            "switched": (web, db, address(db), PORT),
            "routed": (web, vlan, address(vlan), PORT + 1),
            "SNAT": (db, "internet", INTERNET, PORT + 2),
            "floating IP": ("internet", web, made["fip-web"]["floating_ip_address"], PORT + 3),
        }
        start = stack.enter_context
        self.askers = start(Askers(lab, db))
        start(Pings(lab, made["p-stranger"], address(db)))
        self.pings = {name: start(Pings(lab, way[0], way[2])) for name, way in ways.items()}
        for stream in self.pings.values():
            stream.wait_until_answered()
        forwarded = "internet", vlan, made["fip-shared"]["floating_ip_address"], PORT
        ways["port forwarding"] = forwarded  # which no ping passes
        self.downloads = {name: start(Download(lab, *way)) for name, way in ways.items()}
        self.anchors = self._anchors()
        self.figures = []

    @contextmanager
    def undisturbed(self, way):
        """What happens in the block must not show in the traffic."""
        # OVN 23.03 forgets even a busy neighbour after five minutes, whoever controls it, and loses
        # a few packets to learn it again.
        now = f"timestamp={int(time.time() * 1000)}"
        for row in self.cloud.ovn.rows("MAC_Binding", database="sb"):
            self.cloud.ovn.sbctl("--if-exists", "set", "MAC_Binding", row["_uuid"], now)
        first = {name: stream.sent for name, stream in self.pings.items()}
        crashes = self._crashes()
        yield
        self.cloud.ovn.nbctl("--wait=hv", "sync")
        time.sleep(streams.PATIENCE)  # for the hosts' cached flows to go
        sent = {name: range(first[name], stream.sent) for name, stream in self.pings.items()}
        time.sleep(streams.PATIENCE)
        lost = {name: self.pings[name].unanswered(numbers) for name, numbers in sent.items()}
        counts = (f"{name} {len(lost[name])} of {len(sent[name])}" for name in sent)
        self.figures.append(f"Pings lost {way}: {', '.join(counts)}.")
        assert self._crashes() == crashes, "Open vSwitch crashed, and lost its connections"
        assert [name for name, each in self.downloads.items() if not each.lives()] == []
        assert self.askers.heard == {address(self.cloud.made["p-web"])}
        assert self.anchors - self._anchors() == set()
        assert max(map(len, lost.values())) <= MOST_LOST, lost

    def _crashes(self):
        logs = (self.cloud.lab.run_dir(host) / "ovs-vswitchd.log" for host in HOSTS)
        return [
            line for log in logs for line in re.findall(r".*(?:EMER|crashes:).*", log.read_text())
        ]

    def _anchors(self):
        """What connections hang on: datapaths, bindings with their hosts, and conntrack zones."""
        ovn = self.cloud.ovn
        tables = "Datapath_Binding", "Port_Binding"
        rows = (row for table in tables for row in ovn.rows(table, database="sb"))
        # Neutron has a host stand in for an SR-IOV port even while it is unbound. Kaon does not.
        idle = self.cloud.made["p-direct"]["id"]
        rows = (row for row in rows if row.get("logical_port") != idle)
        anchors = {(row["_uuid"], row["tunnel_key"], str(row.get("chassis"))) for row in rows}
        for host in HOSTS:
            labels = self.cloud.lab.output(
                host, "ovs-vsctl", "get", "Bridge", "br-int", "external_ids"
            )
            zones = re.findall(r'ct-zone-([\w-]+)"?="?(\d+)', labels)
            assert zones
            anchors.update((host, *zone) for zone in zones if zone[0] != idle)
        return anchors


@pytest.fixture(scope="module")
def journey(cloud, pytestconfig):
    with ExitStack() as stack:
        yield (journey := Journey(cloud, stack))
    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled():
        print("", *journey.figures, sep="\n")


def test_the_plan_tells_how_forwarding_would_differ(journey):
    *_, checked, printed = journey.runbook.follow("See what would happen")
    journey.old_complaints = complaints(checked)
    assert "NAT: removed" in printed
    assert not re.search(r"Logical_(Switch|Router)(_Port)?: (added|removed)", printed)


def test_there(journey):
    quotas = "GET", "/v2.0/quotas/anyone"
    limits = journey.cloud.admin.request(*quotas).ok()["quota"]
    with journey.undisturbed("on the way there"):
        started = time.monotonic()
        journey.runbook.follow("Import")
        journey.runbook.follow("Switch over")
        journey.cloud.ovn.wait_until(trouble=None)
        journey.figures.append(
            f"The API was closed to writes for {time.monotonic() - started:.0f} s."
        )
        journey.runbook.follow("Check")
    labels = (row["external_ids"] for row in journey.cloud.ovn.rows("Logical_Switch_Port"))
    assert all("kaon:owner" in each for each in labels)
    assert journey.cloud.admin.request(*quotas).ok()["quota"]["router"] == limits["router"] == 10


def test_the_way_back_first_lists_what_was_changed_under_kaon(journey):
    admin, made, kaon = journey.cloud.admin, journey.cloud.made, journey.kaon
    new = admin.port(made["red"], name="new")
    admin.update("port", made["p-default"], name="renamed", admin_state_up=False)
    admin.delete("security_group_rule", made["rule-dns"])
    journey.cloud.ovn.settle()
    undo = ["adopt", "--undo", *(f"--config-file={file}" for file in journey.cloud.config_files)]
    assert "Kaon" in refused(kaon.kaon(*undo, "-y"))
    kaon.stop()
    declined = refused(kaon.kaon(*undo, input="n\n"))
    assert re.findall(r"(?m)^  (?!ovs-vsctl)(.*)", declined) == [
        f"created port {new['id']} (new)",
        f"changed port {made['p-default']['id']} (renamed): admin_state_up, name",
        f"deleted security group rule {made['rule-dns']['id']}",
    ]
    # Only the VLAN behind the port forwardings: a flush of a zone in use would cut connections.
    [physnet] = re.findall(r"ct-zone-(\S+)", declined)
    [port] = journey.cloud.ovn.rows("Logical_Switch_Port", f"name={physnet}")
    assert port["tag"] == made["green"]["provider:segmentation_id"]
    kaon.start()
    journey.cloud.ovn.wait_until(trouble=None)


def test_back(journey):
    admin, made = journey.cloud.admin, journey.cloud.made
    with journey.undisturbed("on the way back"):
        *_, checked = journey.runbook.follow("The way back")
    assert complaints(checked) - journey.old_complaints == set()
    assert admin.show("port", made["p-default"])["name"] == "p-default"
    eventually(lambda: admin.show("port", made["p-web"])["status"] == "ACTIVE")
    port = admin.port(made["blue"], security_groups=[made["sg-web"]["id"]])
    journey.cloud.lab.boot(port, HOSTS[0])
    eventually(lambda: journey.cloud.lab.pings(port, made["p-vlan"]))
