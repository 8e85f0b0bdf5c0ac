import pytest

from tests.support.ovn import Chassis, managed_ovn


@pytest.fixture(scope="session")
def shared_ovn(ovn_tools):
    with managed_ovn(config="[DEFAULT]\nagent_down_time = 1\n") as ovn:
        yield ovn


@pytest.fixture
def ovn(shared_ovn):
    """The server with managed OVN that tests share. Each must leave `kaon ovn diff` empty.

    A controller that crashes is restarted and mends everything, so the log is checked too.
    """
    seen = len(shared_ovn.server.log)
    yield shared_ovn
    shared_ovn.settle()
    assert "Traceback" not in shared_ovn.server.log[seen:]


@pytest.fixture
def admin(ovn):
    return ovn.admin


@pytest.fixture
def new_chassis(ovn):
    """Makes a live host, with no process behind it. It and its agent go after the test."""
    made = []

    def make(*arguments, **options):
        made.append(Chassis(ovn, *arguments, **options))
        return made[-1].register()

    yield make
    for chassis in made:
        chassis.unregister()
        ovn.admin.remove("agent", {"id": chassis.id})
