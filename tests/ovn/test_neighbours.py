"""Which learned MACs the controller deletes. The tests write them, as hosts would."""

import os
import signal
import time

import pytest

from tests.support import routers
from tests.support.waiting import eventually

AGE = "mac_binding_age_threshold"
STRANGER = "02:00:00:00:00:99"


class Street:
    """An external network, on which one router learns."""

    def __init__(self, ovn):
        self.ovn, self.admin = ovn, ovn.admin
        self.network = routers.external(self.admin, "172.24.0.0/24", "fd00::/64")
        self.router, self.port = self.new_router()

    def new_router(self, *addresses, inside=()):
        gateway = routers.gateway(self.network, *addresses)
        router = routers.new_router(self.admin, gateway, inside=inside)
        [port] = self.admin.list("port", device_id=router["id"], network_id=self.network["id"])
        return router, port

    def learn(self, address, mac):
        self.ovn.sync()
        self.write(address, mac)

    def write(self, address, mac, age=0):
        name = f"lrp-{self.port['id']}"
        [binding] = self.ovn.rows("Port_Binding", f"logical_port={name}", database="sb")
        columns = f"logical_port={name}", f'ip="{address}"', f'mac="{mac}"'
        learned_at = f"timestamp={int((time.time() - age) * 1000)}"
        self.ovn.sbctl(
            "create", "MAC_Binding", *columns, learned_at, f"datapath={binding['datapath']}"
        )

    def known(self):
        rows = self.ovn.rows("MAC_Binding", f"logical_port=lrp-{self.port['id']}", database="sb")
        return {row["ip"] for row in rows}

    def comes_to_know(self, *addresses):
        eventually(lambda: self.known() == set(addresses), what=f"only {addresses}")

    def wait_for_a_look(self):
        """A wrong row is deleted only once the earlier ones have been judged."""
        own = self.port["fixed_ips"][0]["ip_address"]
        self.learn(own, STRANGER)
        eventually(lambda: own not in self.known())


@pytest.fixture
def street(ovn):
    return Street(ovn)


def test_a_wrong_mac_for_a_routers_address_goes_and_all_others_stay(ovn, street):
    elsewhere = Street(ovn)
    _, port = street.new_router("172.24.0.9", "fd00::9")
    elsewhere.learn("fd00::9", STRANGER)
    street.learn("172.24.0.50", STRANGER)
    street.learn("172.24.0.9", port["mac_address"])
    street.learn("fd00::9", STRANGER)
    street.comes_to_know("172.24.0.50", "172.24.0.9")
    street.new_router("172.24.0.50")
    street.comes_to_know("172.24.0.9")
    assert elsewhere.known() == {"fd00::9"}


def test_a_floating_ip_is_forgotten_when_it_moves_to_another_router_or_to_none(admin, street):
    networks = [admin.network(f"10.{n}.0.0/24") for n in (1, 2)]
    gateways = [street.new_router(inside=[network])[1] for network in networks]
    first, second = (admin.port(network) for network in networks)
    floating = routers.floating_ip(admin, street.network, first)
    for gateway, following in zip(gateways, [second["id"], None], strict=True):
        street.learn(floating["floating_ip_address"], gateway["mac_address"])
        street.wait_for_a_look()
        assert street.known() == {floating["floating_ip_address"]}
        admin.update("floatingip", floating, port_id=following)
        street.comes_to_know()


def test_a_guests_mac_is_forgotten_with_its_pair_its_address_or_the_mac_itself(admin, street):
    held = [{"ip_address": address} for address in ("172.24.0.20", "fd00::20")]
    pairs = [{"ip_address": "172.24.0.30"}]
    port = admin.port(street.network, fixed_ips=held, allowed_address_pairs=pairs)
    for address in "172.24.0.20", "fd00::20", "172.24.0.30":
        street.learn(address, port["mac_address"])
    street.wait_for_a_look()
    admin.update("port", port, name="renamed", allowed_address_pairs=[])
    street.comes_to_know("172.24.0.20", "fd00::20")
    admin.update("port", port, fixed_ips=held[:1])
    street.comes_to_know("172.24.0.20")
    admin.update("port", port, mac_address="02:00:00:00:00:20")
    street.comes_to_know()


@pytest.mark.parametrize("restart", [False, True])
def test_a_mac_is_forgotten_though_its_port_went_before_the_first_look(ovn, admin, street, restart):
    port = admin.port(street.network)
    ovn.sync()
    with ovn.controller_paused():
        street.write("172.24.0.77", port["mac_address"])
        admin.delete("port", port)
        if restart:
            os.kill(ovn.controller_pid, signal.SIGKILL)
    street.comes_to_know()


def test_another_may_answer_for_a_router_that_is_shut_down(admin, street):
    router, _ = street.new_router("172.24.0.9")
    admin.update("router", router, admin_state_up=False)
    street.learn("172.24.0.9", STRANGER)
    street.wait_for_a_look()
    assert street.known() == {"172.24.0.9"}
    admin.update("router", router, admin_state_up=True)
    street.comes_to_know()


def test_a_start_mends_what_was_missed_and_a_new_age_limit_counts_from_then(ovn, street):
    street.new_router("172.24.0.9")
    name = f"neutron-{street.router['id']}"
    ovn.sync()
    with ovn.controller_paused():
        ovn.nbctl("--wait=sb", "remove", "Logical_Router", name, "options", AGE)
        street.write("172.24.0.50", STRANGER, age=3600)
        street.write("172.24.0.9", STRANGER)
        os.kill(ovn.controller_pid, signal.SIGKILL)
    ovn.sync()
    assert ovn.row("Logical_Router", name)["options"][AGE] == "300"
    street.comes_to_know("172.24.0.50")
