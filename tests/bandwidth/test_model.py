"""Any run of binds, edits, failures and deletes, against a model that only adds up."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.bandwidth.helpers import EGRESS, HOST, INGRESS, REFUSED, Site, is_bound, of_server
from tests.placement.helpers import new_id

CAPACITY = 100
CLASSES = {"egress": EGRESS, "ingress": INGRESS}

PORTS, PAIR = st.integers(0, 4), st.integers(0, 1)
OPTIONAL = st.sampled_from([0, 1, None])


class Ledger(RuleBasedStateMachine):
    """Two hosts, two policies, two networks and five ports, each known by its number.

    A port's "host" is where it is bound, so None after a binding that failed.
    """

    def __init__(self, admin, database):
        super().__init__()
        self.admin, self.site = admin, Site(admin, database)
        self.hosts = [self.site.host(CAPACITY) for _ in range(2)]
        self.rates = [{"egress": 30}, {"egress": 45, "ingress": 20}]
        self.policies = [self.site.policy(**rates) for rates in self.rates]
        self.networks = [{"id": self.site.new_network()["id"], "policy": None} for _ in range(2)]
        self.servers = [new_id(), new_id()]
        self.ports = {}

    def teardown(self):
        for port in self.ports.values():
            self.admin.delete("port", port)
        left = [self.site.placement.usage(host.nic) for host in self.hosts]
        self.site.close()
        assert left == [{EGRESS: 0, INGRESS: 0}] * 2

    @initialize(policies=st.tuples(*[OPTIONAL] * 5))
    def populate(self, policies):
        for number, policy in enumerate(policies):
            self._create(number, number % 2, policy, number // 3)

    @rule(number=PORTS, network=PAIR, policy=OPTIONAL, host=OPTIONAL)
    def replace_port(self, number, network, policy, host):
        self.admin.delete("port", self.ports.pop(number))
        self._create(number, network, policy, host)

    @rule(number=PORTS, host=OPTIONAL)
    def bind(self, number, host):
        port = self.ports[number]
        # Nobody plays Nova here, so the port takes its claim out of the server first.
        self.admin.update("port", port, device_id="", device_owner="")
        port["host"] = host
        self._settle(port, self.site.bind(port, pick(self.hosts, host)))

    @rule(number=PORTS, server=PAIR)
    def join_server(self, number, server):
        self.admin.update("port", self.ports[number], of_server(self.servers[server]))

    @rule(number=PORTS, policy=OPTIONAL)
    def change_ports_policy(self, number, policy):
        port = self.ports[number]
        self._change(
            port, "policy", policy, self.site.set_policy(port, pick(self.policies, policy))
        )

    @rule(number=PAIR, policy=OPTIONAL)
    def change_networks_policy(self, number, policy):
        network = self.networks[number]
        reply = self.admin.put("network", network, qos_policy_id=self._policy_id(policy))
        self._change(network, "policy", policy, reply)

    @rule(
        number=PAIR,
        direction=st.sampled_from(list(CLASSES)),
        rate=st.sampled_from([None, 0, 10, 25, 34, 50, 101]),
    )
    def change_rule(self, number, direction, rate):
        policy, rates = self.policies[number], self.rates[number]
        if rates.get(direction) is not None:
            reply = (
                policy.drop(direction) if rate is None else policy.edit(direction, min_kbps=rate)
            )
        elif rate is not None:
            reply = policy.add("minimum_bandwidth", direction=direction, min_kbps=rate)
        else:
            return
        self._change(rates, direction, rate, reply)

    @rule(number=PAIR, policy=PAIR)
    def fail_late(self, number, policy):
        fields = {"qos_policy_id": self._policy_id(policy), "mtu": 65000}
        assert self.admin.put("network", self.networks[number], fields).status in (400, 409)

    @invariant()
    def usage_is_the_sum_of_the_bound_guarantees(self):
        for number, host in enumerate(self.hosts):
            usage = self.site.placement.usage(host.nic)
            assert Counter(usage) == self._load(number)
            assert max(usage.values()) <= CAPACITY

    def _create(self, number, network, policy, host):
        where = pick(self.hosts, host), self.networks[network]
        shown = self.site.port(pick(self.policies, policy), *where)
        self.ports[number] = {"id": shown["id"], "network": network, "policy": policy, "host": host}
        self._settle(self.ports[number], shown)

    def _settle(self, port, shown):
        """A binding fails exactly when it does not fit."""
        if not self._fits():
            assert shown["binding:vif_type"] == "binding_failed"
            self.admin.update("port", port, {HOST: None})  # or any update would try again
            port["host"] = None
        assert is_bound(shown) == (port["host"] is not None)

    def _change(self, item, key, value, reply):
        """A change is refused exactly when it does not fit."""
        before, item[key] = item.get(key), value
        if self._fits():
            reply.ok()
        else:
            assert reply.refusal == REFUSED
            item[key] = before

    def _fits(self):
        return all(max(self._load(n).values(), default=0) <= CAPACITY for n in range(2))

    def _load(self, host):
        load = Counter()
        for port in self.ports.values():
            inherited = self.networks[port["network"]]["policy"]
            policy = inherited if port["policy"] is None else port["policy"]
            if port["host"] == host and policy is not None:
                load.update({CLASSES[key]: rate or 0 for key, rate in self.rates[policy].items()})
        return load

    def _policy_id(self, number):
        return None if number is None else self.policies[number].id


def pick(items, number):
    return None if number is None else items[number]


def test_usage_always_equals_the_bound_guarantees(admin, database):
    run_state_machine_as_test(
        lambda: Ledger(admin, database),
        settings=settings(max_examples=8, stateful_step_count=30),
    )
