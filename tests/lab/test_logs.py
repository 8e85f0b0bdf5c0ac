"""Logs, with packets. Two projects' guests share a network and a host, and one of their groups."""

import re
import select
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest

from tests.api.helpers import grant
from tests.doctor.helpers import Doctor
from tests.support import probe
from tests.support.ovn import Ovn
from tests.support.probe import Udp
from tests.support.waiting import eventually

HOSTILE, AS_TEXT = 'w"); \\\né', "w_______"
WEB, EXTRA, SHUT = 80, 81, 82
RATE, BURST = 100, 25
LINE = re.compile(
    r'\|acl_log.*\|INFO\|name="neutron-(\S+) (\S+)", verdict=(\w+), severity=info,'
    r" direction=(\S+): udp.*,dl_dst=([\w:]+),.*,tp_dst=(\d+)"
)


def group_of(owner, name, port, **fields):
    group = owner.create("security_group", fields, name=name)
    rule = {"direction": "ingress", "protocol": "udp", "port_range_min": port}
    for ethertype in "IPv4", "IPv6":
        fields = {"port_range_max": port, "ethertype": ethertype, "security_group_id": group["id"]}
        owner.create("security_group_rule", rule | fields)
    return group


@pytest.fixture(scope="module")
def site(shared_lab):
    ours, theirs = (shared_lab.server.project("manager") for _ in range(2))
    network = ours.network("10.0.0.0/24", "fd00::/64")
    web, extra = group_of(ours, HOSTILE, WEB), group_of(ours, "extra", EXTRA)
    stateless = group_of(theirs, "stateless", WEB, stateful=False)
    for noun, item in ("network", network), ("security_group", web):
        ours.create("rbac_policy", grant(noun, item, theirs.project_id))
    members = {
        "both": (ours, web, extra),
        "twin": (ours, web),
        "bare": (ours,),
        "borrower": (theirs, web),
        "other": (theirs, stateless),
    }
    with probe.booting(shared_lab) as boot:
        client = boot("client", ours.port(network), "host1")
        guests = {
            name: boot(name, owner.port(network, security_groups=[g["id"] for g in own]), "host2")
            for name, (owner, *own) in members.items()
        }
        groups = {"web": web, "extra": extra, "stateless": stateless}
        files = [shared_lab.run_dir(host) / "ovn-controller.log" for host in ("host1", "host2")]
        yield Site(shared_lab, ours, theirs, client, guests, groups, files)


class Site:
    def __init__(self, lab, ours, theirs, client, guests, groups, files):
        self.lab, self.ours, self.theirs, self.client = lab, ours, theirs, client
        self.guests, self.groups, self.files = guests, groups, files

    @contextmanager
    def log(self, owner, event="ALL", group=None, guest=None):
        fields = {
            "resource_id": group and self.groups[group]["id"],
            "target_id": guest and self.guests[guest].port["id"],
        }
        log = owner.create("log", fields, resource_type="security_group", event=event, name=HOSTILE)
        try:
            yield log
        finally:
            owner.delete("log", log)

    def reader(self, host=2):
        """Gives the lines since now: the log's ID, the group, the verdict, the guest and port."""
        file = self.files[host - 1]
        start = file.stat().st_size
        guests = {guest.mac: name for name, guest in self.guests.items()}
        groups = {
            f"{group['id'][:8]}:{AS_TEXT if name == 'web' else name}": name
            for name, group in self.groups.items()
        }
        return lambda: [
            (log_id, groups.get(group, group), verdict, guests[mac], int(port))
            for log_id, group, verdict, _, mac, port in LINE.findall(
                file.read_bytes()[start:].decode()
            )
        ]

    @contextmanager
    def stream(self, name, port=WEB, passes=True):
        """Yields a function that sends so many packets. All must arrive, or none."""
        guest = self.guests[name]
        macs = bytes.fromhex((guest.mac + self.client.mac).replace(":", ""))
        frame = macs + Udp(self.client, guest, 4, port).payload(b"")
        with self.client.wire() as out, guest.socket(socket.AF_INET, socket.SOCK_DGRAM) as into:
            into.bind(("", port))
            into.settimeout(10)

            def send(count):
                for _ in range(count):
                    out.send(frame)
                for _ in range(count if passes else 0):
                    into.recv(100)

            yield send
            assert not select.select([into], [], [], 0)[0]

    def send_all(self, version=4):
        """The same packets pass, whatever is logged."""
        passing = [(name, WEB) for name in self.guests if name != "bare"] + [("both", EXTRA)]
        dropped = [(name, SHUT) for name in self.guests] + [("twin", EXTRA)]
        flows = (
            [Udp(self.client, self.guests[name], version, port) for name, port in some]
            for some in (passing, dropped)
        )
        probe.expect(self.lab, *flows)

    def expect(self, by_log, version=4):
        """Each of these lines is written, and no other. A set of groups stands for any of them."""
        read = self.reader()
        self.send_all(version)
        wanted = {
            (log_id, verdict, guest, port): {groups} if isinstance(groups, str) else groups
            for log_id, lines in by_log.items()
            for groups, verdict, guest, port in lines
        }
        eventually(lambda: len({line[2:] for line in read()}) >= len(wanted), what="the lines")
        assert {(log_id, *rest) for log_id, _, *rest in read()} == wanted.keys()
        assert all(group in wanted[log_id, *rest] for log_id, group, *rest in read())


EITHER = {"web", "extra"}
WEB_ALLOWS = [("web", "allow", guest, WEB) for guest in ("both", "twin", "borrower")]
WEB_DROPS = [
    *(("web", "drop", guest, SHUT) for guest in ("both", "twin", "borrower")),
    ("web", "drop", "twin", EXTRA),
]
OF_BOTH = [
    ("web", "allow", "both", WEB),
    ("extra", "allow", "both", EXTRA),
    (EITHER, "drop", "both", SHUT),
]


def test_a_groups_log_has_its_events_while_it_is_enabled(site):
    with site.log(site.ours, "ACCEPT", "web") as accepts:
        site.expect({accepts["id"]: WEB_ALLOWS})
        with site.log(site.ours, "DROP", "web") as drops:
            site.expect({accepts["id"]: WEB_ALLOWS, drops["id"]: WEB_DROPS}, version=6)
            site.ours.update("log", accepts, enabled=False)
            site.expect({drops["id"]: WEB_DROPS})
    site.expect({})


def test_a_ports_log_has_that_port_alone(site):
    with site.log(site.ours, guest="both") as log, site.log(site.ours, guest="bare") as bare:
        site.expect({log["id"]: OF_BOTH, bare["id"]: [("no-group", "drop", "bare", SHUT)]})
    with site.log(site.ours, group="extra", guest="both") as log:
        lines = [("extra", "allow", "both", EXTRA), ("extra", "drop", "both", SHUT)]
        site.expect({log["id"]: lines})


def test_a_projects_log_has_its_own_ports_alone(site):
    ours = [
        *OF_BOTH,
        *(line for line in WEB_ALLOWS + WEB_DROPS if "twin" in line),
        ("no-group", "drop", "bare", SHUT),
    ]
    theirs = [
        (group, verdict, guest, port)
        for group, guest in (("web", "borrower"), ("stateless", "other"))
        for verdict, port in (("allow", WEB), ("drop", SHUT))
    ]
    with site.log(site.ours) as log:
        sent = site.reader(host=1)
        site.expect({log["id"]: ours})
        eventually(lambda: {line[3] for line in sent() if line[2] == "allow"} == site.guests.keys())
    with site.log(site.theirs) as log, site.log(site.theirs, "DROP", guest="other") as narrower:
        site.expect({log["id"]: theirs[:-1], narrower["id"]: theirs[-1:]})
    assert Ovn(site.lab.server).parse_errors() == []


def test_a_flood_loses_no_packet_and_silences_nobody(site):
    rounds = 20
    with site.log(site.ours) as flooded, site.log(site.theirs) as quiet:
        site.send_all()
        with site.stream("twin") as to_flooded, site.stream("other") as to_quiet:
            read, started = site.reader(), time.monotonic()
            for _ in range(rounds):
                to_flooded(100)
                to_quiet(1)
        allowance = BURST + RATE * (time.monotonic() - started + 1)

        def counts():
            return Counter(line[0] for line in read())

        eventually(lambda: counts()[quiet["id"]] >= rounds, what="every line of the quiet project")
        assert 0 < counts()[flooded["id"]] <= allowance


def test_no_packet_is_lost_or_let_in_while_logs_come_and_go(site):
    def come_and_go():
        for scope in {}, {"group": "web"}, {"guest": "twin"}:
            with site.log(site.ours, **scope):
                probe.apply_changes(site.lab)
            probe.apply_changes(site.lab)

    site.send_all()
    with (
        site.stream("twin") as allowed,
        site.stream("twin", SHUT, passes=False) as dropped,
        ThreadPoolExecutor() as pool,
    ):
        changes = pool.submit(come_and_go)
        while not wait([changes], timeout=0.002).done:
            dropped(1)
            allowed(1)
        changes.result()


def test_trace_names_the_log_and_doctor_a_silent_one(site):
    doctor, twin, bare = Doctor(site.lab.admin), site.guests["twin"].port, site.guests["bare"].port
    flows = [(twin, WEB), (twin, SHUT), (bare, SHUT)]

    def traces():
        probe.apply_changes(site.lab)
        return [doctor.trace(site.client.port, port, udp=number) for port, number in flows]

    plain = traces()
    for scope in {}, {"guest": "twin"}:
        with site.log(site.ours, **scope) as log:
            logged = traces()
        assert [each["steps"] for each in logged] == [each["steps"] for each in plain]
        named = [log["id"] in " ".join(each["notes"]) for each in logged]
        assert named == [True, True, not scope]

    with site.log(site.ours, guest="bare"):
        assert "log-silent" not in doctor.checks(bare)
        site.ours.update("port", bare, port_security_enabled=False)
        assert "log-silent" in doctor.checks(bare)
        site.ours.update("port", bare, port_security_enabled=True)
