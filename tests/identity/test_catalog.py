from tests.identity.helpers import call, create, listed, patch, post, remove, unique


def urls(client, service_type, headers=None):
    """By interface; None if the catalog does not have the service."""
    for service in call(client, "GET", "auth/catalog", headers=headers).ok()["catalog"]:
        if service["type"] == service_type:
            return {endpoint["interface"]: endpoint["url"] for endpoint in service["endpoints"]}
    return None


def test_kaons_own_endpoints_follow_the_address_that_the_client_used(member):
    headers = {"Host": "cloud.example:443", "X-Forwarded-Proto": "https"}
    for service_type, path in (("identity", "/identity/v3"), ("network", "")):
        for sent, origin in ((None, member.origin), (headers, "https://cloud.example:443")):
            expected = dict.fromkeys(("public", "internal", "admin"), origin + path)
            assert urls(member, service_type, sent) == expected


def test_the_catalog_holds_what_is_enabled(admin, member):
    kind = unique()
    service = create(admin, "service", type=kind)
    url = "http://example.test/%(tenant_id)s/$(user_id)s"
    endpoint = create(admin, "endpoint", service_id=service["id"], interface="public", url=url)
    assert endpoint["url"] == url
    assert listed(admin, "services", f"type={kind}") == [service]
    assert listed(admin, "endpoints", f"service_id={service['id']}&interface=public") == [endpoint]
    expected = f"http://example.test/{member.project_id}/{member.user_id}"
    assert urls(member, kind) == {"public": expected}

    patch(admin, "endpoint", endpoint, enabled=False).ok()
    assert urls(member, kind) == {}
    patch(admin, "service", service, enabled=False).ok()
    assert urls(member, kind) is None
    remove(admin, "service", service).ok()
    assert remove(admin, "endpoint", endpoint).status == 404


def test_the_older_region_field_creates_a_region_that_stays_while_used(admin):
    region, service = {"id": unique()}, create(admin, "service", type=unique())
    fields = {"service_id": service["id"], "interface": "admin", "url": "http://example.test"}
    assert create(admin, "endpoint", **fields, region=region["id"])["region_id"] == region["id"]
    assert post(admin, "region", **region).status == 409
    assert remove(admin, "region", region).status == 403
    remove(admin, "service", service).ok()
    assert remove(admin, "region", region).status == 204
