from datetime import datetime, timedelta

import pytest

from tests.identity.helpers import (
    DEFAULT,
    authenticate,
    by_password,
    by_token,
    call,
    create,
    holder,
    patch,
    unique,
)
from tests.support.client import Client


def test_versions_are_discovered_without_a_token(server):
    anyone = Client(server.origin)
    versions = anyone.request("GET", "/identity")
    version = anyone.request("GET", "/identity/v3/").ok()["version"]
    assert (versions.status, versions.body) == (300, {"versions": {"values": [version]}})
    assert version["links"] == [{"rel": "self", "href": f"{server.origin}/identity/v3/"}]


@pytest.mark.parametrize("domain", [DEFAULT, {"name": "Default"}, {"name": "default"}])
def test_login_by_name_gives_keystones_token(server, account, domain):
    reply = authenticate(
        server,
        by_password(name=account.user["name"].upper(), domain=domain, password=account.password),
        {"project": {"name": account.project["name"], "domain": domain}},
    )
    assert reply.status == 201
    token = reply.body["token"]
    for noun, item in (("user", account.user), ("project", account.project)):
        assert (token[noun]["id"], token[noun]["name"]) == (item["id"], item["name"])
        assert token[noun]["domain"] == {"id": "default", "name": "Default"}
    assert {role["name"] for role in token["roles"]} == {"member", "reader"}
    assert {"identity", "network"} <= {service["type"] for service in token["catalog"]}
    issued, expires = (datetime.fromisoformat(token[key]) for key in ("issued_at", "expires_at"))
    assert expires - issued == timedelta(hours=1)


def test_admin_implies_the_lesser_roles_but_not_service(account):
    account.withdraw("member")
    account.grant("admin")
    roles = account.attempt(account.scope).ok()["token"]["roles"]
    assert {role["name"] for role in roles} == {"admin", "manager", "member", "reader"}


def test_without_a_scope_the_default_project_is_used_if_it_can_be(admin, account):
    assert "project" not in account.attempt(None).ok()["token"]
    patch(admin, "user", account.user, default_project_id=account.project["id"]).ok()
    assert account.attempt(None).ok()["token"]["project"]["id"] == account.project["id"]
    assert "project" not in account.attempt("unscoped").ok()["token"]
    account.withdraw("member")
    assert "project" not in account.attempt(None).ok()["token"]


def test_an_unscoped_token_has_no_roles_and_no_catalog(account):
    account.grant("admin")
    unscoped = account.login("unscoped")
    assert call(unscoped, "GET", "users").status == 403
    assert call(unscoped, "GET", "auth/catalog").status == 403
    assert call(unscoped, "GET", "auth/projects").ok()["projects"] == [account.project]


def test_a_token_is_exchanged_for_one_that_expires_with_it(server, account):
    first = account.attempt("unscoped")
    second = authenticate(server, by_token(holder(server, first)), account.scope)
    third = authenticate(server, by_token(holder(server, second)), "unscoped")
    first, second, third = (reply.ok()["token"] for reply in (first, second, third))
    assert second["project"]["id"] == account.project["id"]
    assert "project" not in third
    assert third["methods"] == ["token", "password"]
    assert third["expires_at"] == first["expires_at"]
    assert third["audit_ids"][1:] == first["audit_ids"]


def test_a_refusal_does_not_tell_who_has_an_account(server, admin, account):
    disabled = create(admin, "user", name=unique(), password="right", enabled=False)
    passwordless = create(admin, "user", name=unique())
    attempts = [
        by_password(id=account.user["id"], password="wrong"),
        by_password(id=disabled["id"], password="right"),
        by_password(id=passwordless["id"], password=""),
        by_password(name=unique(), domain=DEFAULT, password="wrong"),
    ]
    replies = [authenticate(server, attempt) for attempt in attempts]
    assert {reply.status for reply in replies} == {401}
    assert len({reply.raw for reply in replies}) == 1


@pytest.mark.parametrize(
    ("scope", "status", "cause"),
    [
        ({"project": {"name": "admin", "domain": DEFAULT}}, 401, "no role"),
        ({"project": {"id": "missing"}}, 401, "no role"),
        ({"project": {"name": "admin", "domain": {"name": "Corp"}}}, 401, "domain: Corp"),
        ({"domain": DEFAULT}, 401, "no domain or system scope"),
        ({"system": {"all": True}}, 401, "no domain or system scope"),
        ({"project": {"name": "admin"}}, 400, "`name` and `domain`"),
        ({"OS-TRUST:trust": {"id": "x"}}, 400, "scope.project"),
        ("everything", 400, "scope"),
    ],
)
def test_a_scope_is_refused_with_its_cause(account, scope, status, cause):
    reply = account.attempt(scope)
    assert reply.status == status
    assert cause in reply.message


@pytest.mark.parametrize(
    ("identity", "status"),
    [
        ({"methods": ["totp"]}, 401),
        ({"methods": ["password", "token"]}, 401),
        ({"methods": ["token"], "token": {"id": "é.\U0001f600.x"}}, 401),
        ({"methods": []}, 400),
        ({"methods": ["password"]}, 400),
        (by_password(id="x", password=7), 400),
        (by_password(id="x", password="x" * 4097), 400),
        (by_password(password="x"), 400),
        (None, 400),
    ],
)
def test_a_bad_identity_is_refused(server, identity, status):
    assert authenticate(server, identity).status == status


def test_no_secret_reaches_a_reply_or_the_log(server, admin, account):
    client = account.login()
    shown = call(admin, "GET", f"users/{account.user['id']}").ok()["user"]
    assert shown == account.user
    assert shown.keys() == {
        *("id", "name", "domain_id", "enabled", "password_expires_at", "options", "links")
    }
    assert patch(admin, "user", account.user, original_password="hunter2").status == 400
    for secret in (account.password, client.token, server.openrc["OS_PASSWORD"], "$argon2"):
        assert secret not in server.log
