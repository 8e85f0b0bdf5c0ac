import pytest

from kaon.networking.subjects.quotas import COUNTED
from tests.api.helpers import BAD_VALUE, set_quota
from tests.api.samples import BY_NAME, World, bulk_creation, url
from tests.support.routers import new_router


def quota(client, suffix=""):
    return client.request("GET", f"/v2.0/quotas/{client.project_id}{suffix}").ok()["quota"]


@pytest.mark.parametrize("noun", COUNTED)
def test_a_quota_admits_exactly_its_limit(server, admin, member, noun):
    world, resource = World(server, member), BY_NAME[noun]
    items = [world.fields(noun) for _ in range(3)]
    world.new(noun)
    limit = quota(member, "/details")[noun]["used"] + 2
    set_quota(admin, member, **{noun: limit}).ok()

    def create(items):
        return bulk_creation(resource, items).by(member)

    assert create(items).refusal == (409, "OverQuota")
    created = create(items[:2]).ok()[resource.collection]
    assert quota(member, "/details")[noun] == {"limit": limit, "used": limit, "reserved": 0}
    assert create(items[2:]).refusal == (409, "OverQuota")
    member.request("DELETE", url(resource, created[0])).ok()
    assert create(items[2:]).status == 201


def test_quotas_are_unlimited_until_set_and_again_after_a_reset(admin, member):
    unlimited = dict.fromkeys(COUNTED, -1) | {"router_route": 30}
    assert quota(member) == unlimited
    assert set_quota(admin, member, port=3).ok() == {"quota": unlimited | {"port": 3}}
    assert quota(member, "/default") == unlimited
    listed = {entry["project_id"]: entry["port"] for entry in admin.list("quota")}
    assert listed[member.project_id] == 3
    admin.request("DELETE", f"/v2.0/quotas/{member.project_id}").ok()
    assert quota(member) == unlimited


def test_a_limit_below_the_use_needs_force(admin, member):
    member.network()
    for limits in {"network": 0}, {"network": -2}, {"network": 2**31}, {"toaster": 1}:
        assert set_quota(admin, member, port=5, **limits).refusal == BAD_VALUE
    assert quota(member)["port"] == -1
    assert set_quota(admin, member, network=0, force=True).ok()["quota"]["network"] == 0


def test_the_quota_of_routes_holds_for_each_router(admin, member):
    def routes(count):
        return [{"destination": f"10.9.{n}.0/24", "nexthop": "10.0.0.9"} for n in range(count)]

    one, other = (new_router(member, inside=[member.network("10.0.0.0/24")]) for _ in range(2))
    assert member.put("router", one, routes=routes(31)).refusal == (400, "RoutesExhausted")
    set_quota(admin, member, router_route=31).ok()
    member.update("router", one, routes=routes(31))
    member.update("router", other, routes=routes(2))
    assert member.put("router", other, routes=routes(32)).refusal == (409, "OverQuota")
    assert quota(member, "/details")["router_route"] == {"limit": 31, "used": 31, "reserved": 0}


def test_the_owners_quota_binds_an_admin_too(admin, member):
    set_quota(admin, member, network=0).ok()
    assert admin.post("network", project_id=member.project_id).refusal == (409, "OverQuota")
