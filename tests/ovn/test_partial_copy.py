"""A copy of the northbound database that is read bit by bit comes to the same as a whole one."""

import random
from contextlib import ExitStack, closing

import pytest

from kaon.ovn import northbound
from kaon.ovn.northbound import Northbound
from kaon.ovn.rows import Owner, named, place, uuid_of
from kaon.ovsdb import gradual
from kaon.ovsdb.client import Client
from tests.support.ovn import Ovn, OwnOvn

PORT = "Logical_Switch_Port"


def port(name, switch, *groups, **columns):
    places = [place("Port_Group", group, "ports") for group in groups]
    row = named(PORT, name, place("Logical_Switch", switch, "ports"), *places, **columns)
    return {Owner("port", name): [row]}


def cloud(ports):
    """Five switches and five groups, and ports in one of each."""
    rows = {}
    for name in "abcde":
        rows[Owner("network", name)] = [named("Logical_Switch", name)]
        rows[Owner("security_group", name)] = [named("Port_Group", name)]
    for number in range(ports):
        rows |= port(f"p{number}", "abcde"[number % 5], "abcde"[number % 5], addresses={"unknown"})
    return rows


class Site:
    def __init__(self, own, stack):
        self._own, self._stack = own, stack
        self.nbctl = Ovn(None, own.directory).nbctl
        self._client = self.connect()
        self._writer = Northbound(self._client)

    def connect(self):
        client = Client.connect(self._own.address("nb"), northbound.DATABASE)
        return self._stack.enter_context(closing(client))

    def write(self, rows):
        self._client.transact(self._writer.operations(self._writer.differences(rows)))


@pytest.fixture
def site(ovn_tools):
    with OwnOvn(northd=False) as own, ExitStack() as stack:
        yield Site(own, stack)


def in_order(differences):
    return sorted(differences, key=lambda difference: difference.uuid)


def test_an_object_is_compared_with_all_of_its_rows_before_the_rest_is_read(site):
    site.write(rows := cloud(7))
    moved = uuid_of(PORT, "p2")
    for harm in [
        "clear Logical_Switch_Port p0 external_ids",
        "lsp-add c stale -- set Logical_Switch_Port stale external_ids:kaon\\:owner=port\\ p1",
        f"remove Logical_Switch c ports {moved} -- add Logical_Switch e ports {moved}",
        f"add Port_Group a ports {uuid_of(PORT, 'p3')}",
        "lsp-del p4",
    ]:
        site.nbctl(*(word.replace("\0", " ") for word in harm.replace("\\ ", "\0").split()))
    rows[Owner("port", "p5")] = []
    whole = Northbound(site.connect())
    for name in "p0", "p1", "p2", "p3", "p4", "p5":
        one = {(owner := Owner("port", name)): rows[owner]}
        partial = Northbound(site.connect(), whole=False)
        assert in_order(partial.differences(one)) == in_order(whole.differences(one)) != []
        assert uuid_of(PORT, "p6") not in partial.tables[PORT]


def test_it_tells_whether_ovn_has_what_rows_join_and_refer_to(site):
    site.write(cloud(0))
    partial = Northbound(site.connect(), whole=False)
    assert partial.has_all_needed(port("new", "a", "b"))
    assert not partial.has_all_needed(port("new", "a", "lacking"))
    served = port("new", "a", dhcpv4_options=uuid_of("DHCP_Options", "options"))
    assert not partial.has_all_needed(served)
    assert partial.has_all_needed(
        served | {Owner("subnet", ""): [named("DHCP_Options", "options")]}
    )


def test_it_tells_whether_a_row_lists_a_strangers(site):
    site.write(cloud(2))
    site.nbctl("lsp-add", "a", "strange")
    partial = Northbound(site.connect(), whole=False)
    assert partial.has_others_in(place("Logical_Switch", "a", "ports"))
    partial.read_early([("Logical_Switch", uuid_of("Logical_Switch", "b"))])
    assert not partial.has_others_in(place("Logical_Switch", "b", "ports"))


def test_rows_that_change_between_the_slices_end_up_as_they_are(site, monkeypatch):
    monkeypatch.setattr(gradual, "ROWS_A_REQUEST", 1)
    monkeypatch.setattr(gradual, "ROWS_A_SLICE", 2)
    site.write(rows := cloud(40))
    pick, client, slices = random.Random(1).choice, site.connect(), []
    partial = Northbound(client, whole=False)

    def change():
        slices.append(len(partial.tables[PORT]))
        for _ in range(3):
            name = f"p{pick(range(50))}"
            anew = port(name, pick("abcde"), pick("abcde"), options={pick("xy"): pick("12")})
            rows.update(changed := pick([anew, anew, {Owner("port", name): []}]))
            site.write(changed)
        partial.differences(port(f"p{pick(range(50))}", "a"))

    partial.read_rest(change)
    client.transact([])
    assert len(slices) > 20
    assert partial.differences(rows) == []
    whole = Northbound(site.connect())
    assert (partial.tables, partial.owned) == (whole.tables, whole.owned)
