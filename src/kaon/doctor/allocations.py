"""Compares what a consumer holds with what its ports claim, and says what may be done about it.

Nova edits a server's allocation too, and it takes before it binds and unbinds before it frees. So
a difference is Kaon's to heal only if it is of bandwidth or packet rate, and none of these holds:

- the server moves: a port says so, or its processors are not all on its ports' host;
- it holds nothing on that host, though Nova runs it. A cold migration starts so;
- the difference is a surplus, and the server has no port, or one whose guarantee is unclaimed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from kaon.doctor.findings import ERROR, WARNING, Check, Finding, Repair, Subject, shell
from kaon.doctor.guaranteed import GuaranteedPort
from kaon.doctor.survey import of_network
from kaon.networking.model.ledger import Amounts
from kaon.networking.subjects.bandwidth.allocations import claimed_by
from kaon.networking.subjects.bandwidth.requests import in_words
from kaon.placement.ledger import Provider

RESTORE, RELEASE = "restore", "release"
# Longer than Nova takes to attach or detach a port.
SETTLE_SECONDS = 5

# The type of the consumer that holds what a moving server had, where Nova gives types.
MIGRATION = "MIGRATION"

_PROCESSORS = {"VCPU", "PCPU"}


@dataclass(frozen=True)
class Account:
    id: str
    ports: list[GuaranteedPort]
    held: Amounts
    providers: Mapping[str, Provider]

    @cached_property
    def claimed(self) -> Amounts:
        return claimed_by((each.port for each in self.ports), self.id)

    @property
    def missing(self) -> Amounts:
        return self.claimed - self.held

    @property
    def surplus(self) -> Amounts:
        return of_network(self.held) - self.claimed

    @property
    def is_port(self) -> bool:
        return any(port.id == self.id for port in self.ports)

    @property
    def is_novas(self) -> bool:
        return self.held != of_network(self.held)

    @property
    def is_moving(self) -> bool:
        running_on = self._roots({key for key in self.held if key[2] in _PROCESSORS})
        is_elsewhere = len(running_on) > 1 or bool(self._home and running_on - self._home)
        return is_elsewhere or any(port.is_moving for port in self.ports)

    @property
    def has_left_novas_host(self) -> bool:
        roots = (self.providers.get(key) for key in self._home - self._roots(set(self.held)))
        return not self.is_port and any(root and not root.placeholder for root in roots)

    @property
    def subject(self) -> Subject:
        """A server has no name here, so it goes by those of its ports."""
        if self.is_port:
            return Subject.of("port", self.ports[0].port)
        names = ", ".join(sorted(each.port.name or each.id for each in self.ports)[:3])
        return Subject("consumer", self.id, f"server of {names}" if names else "")

    def in_words(self, amounts: Amounts) -> str:
        by_name: dict[str, dict[str, int]] = defaultdict(dict)
        for (_, key, name), amount in amounts.items():
            by_name[self.providers[key].name if key in self.providers else key][name] = amount
        return ", and ".join(f"{in_words(by_name[name])} on {name}" for name in sorted(by_name))

    @property
    def _home(self) -> set[str]:
        return self._roots(set(self.claimed))

    def _roots(self, keys: set[tuple[str, str, str]]) -> set[str]:
        return {self.providers[key].root_id for _, key, _ in keys if key in self.providers}


def check(account: Account) -> Iterator[Finding]:
    if not account.is_moving:
        if account.surplus:
            yield _surplus(account)
        if account.missing:
            yield _missing(account)


def _missing(account: Account) -> Finding:
    amounts, repair = account.in_words(account.missing), None
    cause = f"It is guaranteed {amounts} that Placement does not hold, and may give to others."
    remedy, command = "Allocate it again.", "kaon doctor --fix"
    if account.has_left_novas_host:
        cause += " The server holds nothing on that host."
        remedy = "Unless it is migrating, have Nova allocate the server, and then use --fix."
        command = shell("nova-manage placement heal_allocations --instance", account.id)
    else:
        repair = _repair(account, RESTORE, f"Allocate {amounts} to")
    return Finding(
        "allocation-missing", ERROR, account.subject, cause, remedy, command, repair=repair
    )


def _surplus(account: Account) -> Finding:
    amounts, repair = account.in_words(account.surplus), None
    name: Check = "allocation-surplus"
    cause = f"It holds {amounts} that no bound port claims."
    if not account.ports:
        name, cause = "allocation-orphaned", f"It holds {amounts}, and has no port."
    remedy, command = "Free it.", "kaon doctor --fix"
    if account.is_novas and not account.ports:
        remedy = "It is Nova's, and may be a server that boots or migrates. Have Nova look."
        command = "nova-manage placement audit --verbose"
    elif account.is_novas and any(port.unclaimed for port in account.ports):
        remedy = "Nova may keep it for a port that is not bound yet. Bind or detach that first."
        command = shell("openstack port list --long --device-id", account.id)
    else:
        repair = _repair(account, RELEASE, f"Free {amounts} from")
    return Finding(name, WARNING, account.subject, cause, remedy, command, repair=repair)


def _repair(account: Account, action: str, start: str) -> Repair:
    holder = account.subject if account.is_port else f"consumer {account.id}"
    settle = SETTLE_SECONDS if account.is_novas else 0
    return Repair(action, account.id, f"{start} {holder}.", settle)
