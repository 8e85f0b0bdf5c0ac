import time
from contextlib import closing

import jwt
import pytest
from msgspec.structs import replace

from kaon.identity import tokens
from kaon.store.database import Database
from tests.identity.helpers import (
    ask_about,
    authenticate,
    by_token,
    call,
    create,
    patch,
    remove,
    unique,
    works,
)
from tests.support.client import Client


@pytest.fixture
def database(server):
    with closing(Database(server.database)) as database:
        yield database


def expired(database, client, seconds_ago):
    signer = tokens.Signer(database)
    claims = replace(signer.verify(client.token), expires_at=int(time.time()) - seconds_ago)
    return Client(client.origin, signer.sign(claims))


def test_validation_repeats_what_the_login_said(server, admin, account):
    login = account.attempt(account.scope)
    client = Client(server.origin, login.headers["X-Subject-Token"])
    reply = ask_about(admin, client)
    assert reply.ok() == login.body
    assert reply.headers["X-Subject-Token"] == client.token
    assert "catalog" not in ask_about(admin, client, "nocatalog").ok()["token"]
    assert ask_about(admin, client, method="HEAD").status == 200


def test_who_may_validate_and_revoke(server, account, stranger):
    client, service = account.login(), server.user("service")
    assert [ask_about(who, client).status for who in (client, service, stranger)] == [200, 200, 403]
    for outsider in (service, stranger):
        assert ask_about(outsider, client, method="DELETE").status == 403
    assert works(client)


def test_revoking_ends_that_token_only(server, admin, account):
    first, second, third = account.login(), account.login(), account.login()
    assert ask_about(first, first, method="DELETE").status == 204
    assert ask_about(admin, second, method="DELETE").status == 204
    assert [works(client) for client in (first, second, third)] == [False, False, True]
    assert ask_about(admin, first).status == 404
    assert ask_about(admin, first, method="DELETE").status == 404
    assert authenticate(server, by_token(first)).status == 401


def test_a_token_that_kaon_did_not_sign_is_refused(server, admin):
    claims = jwt.decode(admin.token, options={"verify_signature": False})
    for token in ("junk", "é", jwt.encode(claims, "k" * 64), jwt.encode(claims, None, "none")):
        client = Client(server.origin, token)
        assert not works(client)
        assert ask_about(admin, client).status == 404


def test_an_expired_token_is_only_shown_on_request_and_for_a_while(admin, account, database):
    client = account.login()
    recent, old = expired(database, client, 1), expired(database, client, 3 * 24 * 3600)
    assert not works(recent)
    assert ask_about(admin, recent).status == 404
    assert ask_about(admin, recent, "allow_expired=0").status == 404
    assert ask_about(admin, recent, "allow_expired=1").status == 200
    assert ask_about(admin, old, "allow_expired=1").status == 404
    account.withdraw("member")
    assert ask_about(admin, recent, "allow_expired=1").status == 404


def test_checking_a_token_takes_one_query(admin, database):
    claims = tokens.Signer(database).verify(admin.token)
    caller, queries = database.read(lambda tx: (tokens.caller_of(tx, claims), tx.statement_count))
    assert caller.roles == {"admin", "manager", "member", "reader", "service"}
    assert queries == 1


@pytest.mark.parametrize("noun", ["user", "project"])
def test_deleting_ends_tokens(admin, account, noun):
    scoped, unscoped = account.login(), account.login("unscoped")
    assert works(scoped)
    remove(admin, noun, getattr(account, noun)).ok()
    assert not works(scoped)
    assert works(unscoped) == (noun == "project")


@pytest.mark.parametrize("noun", ["user", "project"])
def test_disabling_ends_tokens_for_good(admin, account, noun):
    client = account.login()
    patch(admin, noun, getattr(account, noun), description="other changes do not").ok()
    assert works(client)
    patch(admin, noun, getattr(account, noun), enabled=False).ok()
    assert not works(client)
    assert account.attempt(account.scope).status == 401
    patch(admin, noun, getattr(account, noun), enabled=True).ok()
    assert not works(client)
    assert works(account.login())


@pytest.mark.parametrize("kept", [[], ["reader"]])
def test_removing_a_role_ends_tokens_for_good(account, kept):
    for role in kept:
        account.grant(role)
    client, unscoped = account.login(), account.login("unscoped")
    account.withdraw("member")
    assert not works(client)
    account.grant("member")
    assert not works(client)
    assert works(unscoped)
    assert works(account.login())


def test_a_new_role_reaches_a_token_and_its_deletion_ends_it(admin, account):
    client = account.login()
    role = create(admin, "role", name=unique())
    account.grant(role["name"])
    account.grant("member")
    assert role["id"] in {held["id"] for held in ask_about(admin, client).ok()["token"]["roles"]}
    remove(admin, "role", role).ok()
    assert not works(client)


@pytest.mark.parametrize("by_admin", [True, False])
def test_a_new_password_ends_tokens(server, admin, account, by_admin):
    clients = [account.login(), account.login("unscoped")]
    new = "naïve pass 'word' \U0001f511"
    if by_admin:
        patch(admin, "user", account.user, password=new).ok()
    else:
        path = f"users/{account.user['id']}/password"
        for original, status in (("wrong", 401), (account.password, 204)):
            change = {"user": {"original_password": original, "password": new}}
            assert call(Client(server.origin), "POST", path, change).status == status
    assert not any(works(client) for client in clients)
    assert account.attempt(account.scope).status == 401
    account.password = new
    assert works(account.login())
