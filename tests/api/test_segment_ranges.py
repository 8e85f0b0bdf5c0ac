import pytest

from tests.api.helpers import BAD_VALUE, pick, provider, segment_of
from tests.support.server import Server

RANGE = "network_segment_range"
IN_USE = 409, "NetworkSegmentRangeReferencedByProject"
OVERLAPS = 409, "NetworkSegmentRangeOverlaps"
NONE_LEFT = 503, "NoNetworkAvailable"


@pytest.fixture(scope="module")
def server(new_database):
    """One of its own, with three shared IDs, since tunnel IDs are the whole cloud's."""
    config = "[ml2_type_geneve]\nvni_ranges = 1:3"
    with Server("--workers", "2", database=new_database(), config=config) as server:
        yield server


@pytest.fixture(autouse=True)
def _emptied(server):
    for noun, query in ("network", {}), (RANGE, {"default": False}):
        for item in server.admin.list(noun, query, fields="id"):
            server.admin.delete(noun, item)


def span(kind, minimum, maximum, owner=None, physnet="physnet0"):
    fields = {"network_type": kind, "minimum": minimum, "maximum": maximum}
    fields |= {"physical_network": physnet} if kind == "vlan" else {}
    return fields | ({"shared": False, "project_id": owner.project_id} if owner else {})


def take(admin, client, count):
    """The type and ID of each of so many new networks."""
    networks = [admin.show("network", client.create("network")) for _ in range(count)]
    return [segment_of(network)[::2] for network in networks]


def test_a_range_shows_who_uses_which_id_and_what_is_free(admin, member):
    created = admin.create(RANGE, span("geneve", 20, 24, member), name="a", physical_network="x")
    member.create("network")
    admin.create("network", provider("geneve", None, 22))
    expected = {
        "name": "a",
        "default": False,
        "shared": False,
        "project_id": member.project_id,
        "physical_network": "",
        "used": {"20": member.project_id, "22": admin.project_id},
        "available": [21, 23, 24],
        "available_count": 3,
        "available_ranges": [{"minimum": 21, "maximum": 21}, {"minimum": 23, "maximum": 24}],
    }
    assert pick(admin.show(RANGE, created), expected) == expected
    assert admin.list(RANGE, name="a", fields=["used"]) == [pick(expected, ["used"])]


def test_a_range_is_shared_unless_it_has_a_project(admin, member):
    def owner(number, **fields):
        created = admin.create(RANGE, span("gre", number, number) | fields)
        return created["shared"], created["project_id"]

    assert owner(1) == (True, None)
    assert owner(2, shared=False) == (False, admin.project_id)
    assert owner(3, project_id=member.project_id) == (False, member.project_id)
    assert admin.post(RANGE, span("gre", 4, 4, member), shared=True).status == 400


@pytest.mark.parametrize(
    ("kind", "highest"),
    [("vlan", 4094), ("vxlan", 2**24 - 1), ("geneve", 2**24 - 1), ("gre", 2**32 - 1)],
)
def test_each_type_has_its_bounds(admin, kind, highest):
    created = admin.create(RANGE, span(kind, highest, highest))
    for minimum, maximum in (0, 5), (6, 5), (highest, highest + 1):
        assert admin.post(RANGE, span(kind, minimum, maximum, physnet="other")).status == 400
        assert admin.put(RANGE, created, minimum=minimum, maximum=maximum).status == 400
    assert admin.create("network", provider(kind))["provider:segmentation_id"] in (1, highest)


def test_other_mistakes_are_a_400(admin):
    assert admin.post(RANGE, span("flat", 1, 2)).refusal == BAD_VALUE
    assert admin.post(RANGE, span("vlan", 1, 2, physnet=None)).refusal == (400, "BadRequest")
    assert admin.post(RANGE, minimum=1, maximum=2).status == 400
    created = admin.create(RANGE, span("gre", 1, 2))
    for fields in {"shared": False}, {"network_type": "vxlan"}, {"project_id": admin.project_id}:
        assert admin.put(RANGE, created, fields).refusal == BAD_VALUE


def test_a_project_takes_its_own_ranges_of_any_type_and_then_the_shared_ones(admin, member):
    for kind, number in ("vlan", 100), ("gre", 7), ("geneve", 50), ("geneve", 40):
        admin.create(RANGE, span(kind, number, number, member))
    admin.create(RANGE, span("vxlan", 1, 9))  # shared, but no type for project networks
    own = [("geneve", 40), ("geneve", 50), ("gre", 7), ("vlan", 100)]
    assert take(admin, member, 7) == [*own, ("geneve", 1), ("geneve", 2), ("geneve", 3)]
    reply = member.post("network")
    assert reply.refusal == NONE_LEFT
    for named in member.project_id, "vlan 100-100 on physnet0", "gre 7-7", "geneve 1-3":
        assert named in reply.message


def test_nobody_is_given_an_id_from_another_projects_range(admin, member, stranger):
    admin.create(RANGE, span("geneve", 2, 2, member))
    admin.create(RANGE, span("geneve", 10, 19, member))
    assert take(admin, stranger, 2) == [("geneve", 1), ("geneve", 3)]
    reply = stranger.post("network")
    assert reply.refusal == NONE_LEFT
    assert "10-19" not in reply.message
    assert admin.post("network", provider("geneve")).refusal == NONE_LEFT
    for_member = admin.create("network", provider("geneve"), project_id=member.project_id)
    assert for_member["provider:segmentation_id"] == 2


def test_a_range_grows_at_once_and_never_loses_a_used_id(admin, member):
    created = admin.create(RANGE, span("vlan", 10, 10, member))
    assert take(admin, member, 1) == [("vlan", 10)]
    admin.update(RANGE, created, maximum=20)
    assert take(admin, member, 1) == [("vlan", 11)]
    assert admin.put(RANGE, created, minimum=11).refusal == IN_USE
    assert admin.put(RANGE, created, maximum=10).refusal == IN_USE
    assert admin.put(RANGE, created, minimum=30, maximum=40).refusal == IN_USE
    assert admin.remove(RANGE, created).refusal == IN_USE
    assert admin.update(RANGE, created, minimum=9, maximum=11)["available"] == [9]
    for network in member.list("network"):
        member.delete("network", network)
    admin.delete(RANGE, created)
    assert take(admin, member, 1) == [("geneve", 1)]


def test_ranges_of_one_type_and_physnet_do_not_overlap(admin, member):
    first = admin.create(RANGE, span("vlan", 10, 19))
    for bounds in (19, 30), (1, 10), (12, 13), (1, 99):
        reply = admin.post(RANGE, span("vlan", *bounds, member))
        assert reply.refusal == OVERLAPS
        assert first["id"] in reply.message
    beside = admin.create(RANGE, span("vlan", 20, 29))
    assert admin.put(RANGE, beside, minimum=19).refusal == OVERLAPS
    assert admin.put(RANGE, first, maximum=99).refusal == OVERLAPS
    admin.create_many(RANGE, [span("vlan", 10, 19, physnet="physnet1"), span("vxlan", 10, 19)])


def test_a_default_range_is_read_only(admin):
    [default] = admin.list(RANGE, default=True)
    expected = {"shared": True, "network_type": "geneve", "minimum": 1, "maximum": 3}
    assert pick(default, expected) == expected
    assert not {"name", "project_id"} & default.keys()
    read_only = 400, "NetworkSegmentRangeDefaultReadOnly"
    assert admin.put(RANGE, default, maximum=9).refusal == read_only
    assert admin.remove(RANGE, default).refusal == read_only


def test_all_of_gre_lists_its_lowest_ids_and_counts_them_all(admin, member):
    top = 2**32 - 1
    created = admin.create(RANGE, span("gre", 1, top, member))
    networks = [member.create("network"), admin.create("network", provider("gre", None, top))]
    shown = admin.show(RANGE, created)
    assert shown["available"] == list(range(2, 65_538))
    assert shown["available_count"] == top - 2
    assert shown["available_ranges"] == [{"minimum": 2, "maximum": top - 1}]
    assert shown["used"] == {"1": member.project_id, str(top): admin.project_id}
    assert admin.list(RANGE, maximum=top, fields="available_count") == [
        {"available_count": top - 2}
    ]
    for network in networks:
        admin.delete("network", network)
    admin.delete(RANGE, created)
