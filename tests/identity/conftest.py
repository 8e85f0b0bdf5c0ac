import pytest

from tests.identity.helpers import Account, create, unique


@pytest.fixture
def admin(server):
    return server.admin


@pytest.fixture
def account(server, admin):
    """A new member of a new project."""
    password = unique()
    user = create(admin, "user", name=unique(), password=password)
    account = Account(server, user, create(admin, "project", name=unique()), password)
    account.grant("member")
    return account
