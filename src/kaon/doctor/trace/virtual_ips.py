"""A virtual IP has no NIC of its own. Its packets are those of the parent that announced it."""

from kaon.doctor.findings import Subject
from kaon.doctor.trace.endpoints import Endpoint
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.report import UNKNOWN, Ending, Report, Step
from kaon.networking.model.port_addresses import LocatedPort


def holder(lookups: Lookups, located: LocatedPort, address: str) -> LocatedPort:
    """Who gets what is sent to this address of the port."""
    if not (parents := lookups.parents(located, address)):
        return located
    if announcer := _announcer(lookups, located, parents):
        return announcer
    subjects = [Subject.of("port", parent.port) for parent in parents]
    text = (
        f"Handed to the virtual IP {address}, which OVN has heard no guest announce."
        f" It arrives only if the guest of {' or '.join(map(str, subjects))} has taken the address."
    )
    raise Ending(UNKNOWN, Step("port", text, (Subject.of("port", located.port), *subjects)))


def sender(lookups: Lookups, report: Report, source: Endpoint) -> LocatedPort:
    if not (parents := lookups.parents(source.port, source.address)):
        return source.port
    if announcer := _announcer(lookups, source.port, parents):
        tell_holder(lookups, report, announcer, source.address)
        return announcer
    report.notes.append(
        f"OVN has heard no guest announce the virtual IP {source.address},"
        f" so {Subject.of('port', parents[0].port)} is taken to have it."
    )
    return parents[0]


def tell_holder(lookups: Lookups, report: Report, parent: LocatedPort, address: str) -> None:
    """It says nothing of the port's own address."""
    if reserver := reserving(lookups, parent, address):
        subject, virtual = Subject.of("port", parent.port), Subject.of("port", reserver.port)
        text = f"{address} is the virtual IP of {virtual}, and {subject} has announced it"
        report.tell("port", text, virtual, subject)


def reserving(lookups: Lookups, beside: LocatedPort, address: str) -> LocatedPort | None:
    """The port that keeps the address, if it is a virtual IP on this port's network."""
    found = lookups.neighbour(beside, address)
    return found if found and lookups.parents(found, address) else None


def _announcer(
    lookups: Lookups, virtual: LocatedPort, parents: list[LocatedPort]
) -> LocatedPort | None:
    port_id = lookups.announcer(virtual.id)
    return next((parent for parent in parents if parent.id == port_id), None)
