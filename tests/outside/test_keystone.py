"""Tokens under `[keystone_authtoken]`."""

import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import pytest
from msgspec.structs import replace

from kaon.errors import Unauthorized, Unavailable
from kaon.identity import outside, tokens
from kaon.identity.access_rules import AccessRule, allow
from kaon.remote.peer import Peer
from kaon.server import config
from kaon.store.database import Database
from tests.outside import proxy
from tests.outside.cloud import TIMEOUT, at, cloud_of
from tests.support.client import Client
from tests.support.server import Server
from tests.support.waiting import eventually

VALIDATE = "GET /identity/v3/auth/tokens"


@pytest.fixture(scope="module")
def kaon(cloud):
    section = cloud.section(
        "keystone_authtoken",
        www_authenticate_uri="https://login.example/v3",
        service_type="network",
    )
    with Server(config=f"[DEFAULT]\ndebug = true\n{section}") as server:
        yield server
        for secret in cloud.login["password"], cloud.admin.token, "Traceback":
            assert secret not in server.log


@pytest.fixture(scope="module")
def member(cloud):
    return cloud.user("member")


@pytest.fixture(scope="module")
def service(cloud):
    return cloud.user("service")


@pytest.fixture
def keystone(cloud, tmp_path):
    """The authenticator alone, where a test needs other options than the server's."""

    def load(cloud=cloud, **options):
        (path := tmp_path / "neutron.conf").write_text(
            cloud.section("keystone_authtoken", **options)
        )
        return outside.Keystone(config.load([path])[0].keystone_authtoken)

    return load


def networks(kaon, token, service_token=None):
    headers = {"X-Service-Token": service_token} if service_token else {}
    return Client(kaon.origin, token).request("GET", "/v2.0/networks", headers=headers)


def test_a_token_brings_its_project_and_roles(kaon, cloud, member):
    client = at(kaon, member)
    network = client.create("network")
    assert network["project_id"] == member.project_id
    assert client.post("network", shared=True).status == 403
    assert at(kaon, cloud.admin).update("network", network, shared=True)["shared"]


def test_a_token_without_a_project_allows_nothing(kaon, cloud):
    client = Client(kaon.origin, cloud.new_token(cloud.admin, scoped=False))
    assert client.post("network").status == 403


@pytest.mark.parametrize("token", [None, "unknown", "caf\xe9", "two words", "x" * 5000], ids=repr)
def test_a_bad_token_is_a_401_that_says_where_to_log_in(kaon, token):
    reply = networks(kaon, token)
    assert reply.status == 401
    assert reply.headers["WWW-Authenticate"] == 'Keystone uri="https://login.example/v3"'


def test_kaon_issues_no_tokens_and_keeps_no_login(kaon):
    assert Client(kaon.origin).request("POST", "/identity/v3/auth/tokens", {}).status == 404
    assert kaon.openrc == {"OS_NETWORK_ENDPOINT_OVERRIDE": kaon.origin}
    assert not (kaon.state_dir / "clouds.yaml").exists()


def test_a_token_is_validated_once(kaon, cloud, member):
    token = cloud.new_token(member)
    with cloud.proxy.being(proxy.well, VALIDATE) as validations:
        assert [networks(kaon, token).status for _ in range(5)] == [200] * 5
    assert validations.hits == 1


def test_a_revoked_token_ends_with_its_time_in_the_cache(keystone, cloud):
    user, authenticate = cloud.user("member"), keystone(token_cache_time=1)
    authenticate(user.token, "")
    cloud.identity("DELETE", "auth/tokens", headers={"X-Subject-Token": user.token}).ok()

    def is_refused():
        try:
            authenticate(user.token, "")
        except Unauthorized:
            return True

    eventually(is_refused)


def test_the_cache_is_bounded(keystone, cloud, member, monkeypatch):
    monkeypatch.setattr(outside, "CACHED_TOKENS", 2)
    authenticate, (a, b, c) = keystone(), (cloud.new_token(member) for _ in range(3))
    with cloud.proxy.being(proxy.well, VALIDATE) as validations:
        for token in a, b, c, b, c, a:
            authenticate(token, "")
    assert validations.hits == 4


def test_a_token_brings_the_names_that_a_policy_file_may_ask_for(keystone, cloud, service):
    account = keystone()(cloud.admin.token, service.token).account
    assert (account.project_name, account.project_domain_id) == ("admin", "default")
    assert (account.user_domain_id, account.is_admin_project) == ("default", True)


def test_only_a_service_vouches(keystone, member, service):
    authenticate = keystone()
    assert authenticate(member.token, service.token).via_service
    assert authenticate(member.token, service.token).user_id == member.user_id
    assert not authenticate(member.token, member.token).via_service
    assert keystone(service_token_roles="Member")(member.token, member.token).via_service
    with pytest.raises(Unauthorized):
        authenticate(member.token, "unknown")


def test_an_expired_token_needs_a_service_cached_or_not(keystone, stand_in):
    admin = stand_in.admin
    with closing(Database(stand_in.database)) as database:
        signer = tokens.Signer(database)
        expired = signer.sign(replace(signer.verify(admin.token), expires_at=int(time.time()) - 9))
    with cloud_of(stand_in.state_dir / "openrc") as cloud:
        authenticate = keystone(cloud)
        for _ in range(2):
            with pytest.raises(Unauthorized):
                authenticate(expired, "")
            assert authenticate(expired, admin.token).project_id == admin.project_id
    # Kaon's own tokens follow the same rule.
    assert networks(stand_in, expired).status == 401
    assert networks(stand_in, expired, admin.token).status == 200


FAULTS = {
    "down": proxy.down,
    "failing": proxy.answering(500),
    "overloaded": proxy.answering(429),
    "refusing Kaon's login": proxy.answering(401),
    "a web server's 404": proxy.answering(404),
    "a web page": proxy.answering(200),
    "half a token": proxy.answering(200, b'{"token": {"user": {}}}'),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_trouble_at_keystone_is_a_503_and_spares_cached_tokens(kaon, cloud, member, fault):
    networks(kaon, member.token).ok()
    token = cloud.new_token(member)
    with cloud.proxy.being(FAULTS[fault]):
        reply = networks(kaon, token)
        assert (reply.refusal, reply.headers["Retry-After"]) == ((503, "ServiceUnavailable"), "1")
        assert cloud.proxy.origin not in reply.message
        networks(kaon, member.token).ok()
    networks(kaon, token).ok()


def test_a_slow_keystone_holds_one_request_at_a_time(kaon, cloud, member):
    token = cloud.new_token(member)
    with ThreadPoolExecutor(40) as pool, cloud.proxy.being(proxy.dripping) as fault:
        assert f"did not answer within {TIMEOUT} s" in networks(kaon, token).message
        crowd = as_completed([pool.submit(networks, kaon, token) for _ in range(40)])
        assert [next(crowd).result().status for _ in range(39)] == [503] * 39
        networks(kaon, member.token).ok()
        assert fault.hits <= 3
    networks(kaon, token).ok()


def test_tokens_in_the_cache_pass_those_that_wait_for_keystone(cloud, member):
    with Server(config=cloud.section("keystone_authtoken", timeout=60)) as kaon:
        networks(kaon, member.token).ok()
        with ThreadPoolExecutor(20) as pool, cloud.proxy.being(proxy.late, VALIDATE) as fault:
            crowd = [pool.submit(networks, kaon, f"unknown{number}") for number in range(20)]
            eventually(lambda: fault.hits == 16)
            Client(kaon.origin, member.token).network()
            networks(kaon, member.token).ok()
            assert not any(call.done() for call in crowd)


def test_one_dropped_connection_goes_unnoticed(kaon, cloud, member):
    token = cloud.new_token(member)
    with cloud.proxy.being(proxy.down, VALIDATE, times=1) as fault:
        networks(kaon, token).ok()
    assert fault.hits == 1


def test_a_fault_of_kaons_own_account_is_no_fault_of_the_caller(keystone, cloud, member):
    with pytest.raises(Unavailable, match=r"login in \[keystone_authtoken\] was refused") as raised:
        keystone(password="not-the-password")(member.token, "")
    assert "not-the-password" not in f"{raised.value} {raised.value.__cause__}"
    with pytest.raises(Unavailable, match="Give it the role `service`"):
        keystone(**member.login_options)(cloud.admin.token, "")


def test_an_endpoint_comes_from_the_catalog(cloud):
    options = {"auth_type": "password", **cloud.login}
    assert "versions" in Peer("placement", options).send("GET", "/").body
    assert Peer("keystone_authtoken", options).send("GET", "").body["version"]["id"] >= "v3"
    with pytest.raises(Unavailable, match="not in the catalog for the region"):
        Peer("placement", options | {"region_name": "Atlantis"}).send("GET", "/")


def test_a_token_with_access_rules_is_good_for_those_requests_alone(kaon, cloud, service):
    rules = [("network", "GET", "/v2.0/networks"), ("compute", "GET", "/v2.0/ports")]
    rules += [("network", "GET", "/metrics")]

    def restricted(exchange):
        status, content, headers = exchange.forward()
        if exchange.headers["X-Subject-Token"] == token:
            assert exchange.headers["OpenStack-Identity-Access-Rules"] == "1"
            listed = [dict(zip(("service", "method", "path"), r, strict=True)) for r in rules]
            found = json.loads(content)["token"]
            found["application_credential"] = {"access_rules": listed}
            content = json.dumps({"token": found}).encode()
        exchange.answer(status, content, headers)

    client = Client(kaon.origin, token := cloud.new_token(cloud.admin))
    with cloud.proxy.being(restricted, VALIDATE):
        assert networks(kaon, token).status == 200
    assert client.post("network").status == 401
    for path in "/v2.0/ports", "/v2.0/networks/x", "/metrics":
        assert client.request("GET", path).status == 401
    assert client.request("GET", "/v2.0/ports", headers={"X-Service-Token": service.token}).ok()


def test_an_access_rules_path_matches_as_its_regular_expression_would():
    pieces = {"/": "/", "a": "a", ".": r"\.", "*/": "[^/]+/", "{id}": "[^/]+", "**a": ".*a"}
    chance, outcomes = random.Random(1), []
    for _ in range(3000):
        pattern = chance.choices(list(pieces), k=chance.randrange(4))
        path = "".join(chance.choices("aa/.", k=chance.randrange(6)))
        rule = AccessRule("network", "GET", "/v2.0" + "".join(pattern))
        outcomes.append(allow([rule], "GET", f"/v2.0{path}"))
        assert outcomes[-1] == bool(re.fullmatch("".join(map(pieces.get, pattern)), path))
    assert 100 < sum(outcomes) < 2900
