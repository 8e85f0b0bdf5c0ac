"""Which gateway hosts OVN is told of, in the cases that take too many real hosts to stage."""

from itertools import permutations

import pytest

from kaon.networking.model.agents import ABSENT, CUT_OFF, LISTED, STRANDED, UNREACHABLE
from kaon.networking.subjects.routers.standing import Evidence, Member, judge


def standings(names, *, dead="", broken=(), carried=None, **before):
    """Hosts have names of one letter, and `broken` has a pair of them for each dead tunnel."""
    members = {
        name: Member(
            alive=name not in dead,
            standing=before.get(name, LISTED),
            peers=frozenset(names) - {name},
            watched_peers=frozenset(),
        )
        for name in names
    }
    reported = {tunnel for tunnel in permutations(names, 2) if tunnel[0] not in dead}
    down = {tunnel for tunnel in reported if set(tunnel) in map(set, broken)}
    judged = judge(
        members, Evidence(up=reported - down, down=down, running=set(), carried=carried or {})
    )
    return [judged[name].standing for name in names]


@pytest.mark.parametrize("lost", "ab")
def test_of_two_without_a_tunnel_the_one_that_other_hosts_still_reach_is_kept(lost):
    carried = {"a": 1, "b": 1, lost: 0}
    found = standings("ab", broken=["ab"], carried=carried)
    assert found == [CUT_OFF if name == lost else LISTED for name in "ab"]


def test_of_three_the_one_that_reaches_nobody_is_left_out():
    assert standings("abc", broken=["ab", "ac"], carried={"a": 9}) == [CUT_OFF, LISTED, LISTED]


def test_two_that_would_both_lead_are_not_both_listed():
    assert standings("abc", broken=["ab"]) == [LISTED, CUT_OFF, LISTED]


def test_a_silent_host_stays_while_any_tunnel_reaches_it():
    assert standings("abc", dead="a", broken=["ab"]) == [LISTED] * 3


def test_a_host_that_was_dead_takes_over_from_the_next_to_die_and_one_cut_off_does_not():
    assert standings("ab", dead="b", broken=["ab"], a=ABSENT) == [LISTED, ABSENT]
    assert standings("ab", dead="b", broken=["ab"], a=CUT_OFF) == [CUT_OFF, LISTED]


def test_no_host_returns_behind_the_back_of_a_silent_one():
    assert standings("ab", dead="b", a=ABSENT) == [ABSENT, LISTED]
    assert standings("ab", dead="b", a=ABSENT, b=STRANDED) == [ABSENT, STRANDED]


def test_a_stranded_host_loses_its_gateways_once_two_peers_miss_it():
    assert standings("abc", dead="a", broken=["ab"], a=STRANDED)[0] == STRANDED
    assert standings("abc", dead="a", broken=["ab", "ac"], a=STRANDED) == [ABSENT, LISTED, LISTED]


def test_with_one_peer_it_keeps_them_and_is_unreachable_until_the_tunnel_returns():
    assert standings("ab", dead="a", broken=["ab"], a=STRANDED) == [UNREACHABLE, LISTED]
    assert standings("ab", dead="a", a=UNREACHABLE) == [STRANDED, LISTED]


def test_a_host_returns_when_its_peer_is_taken_out_of_service():
    assert standings("a", a=CUT_OFF) == [LISTED]
