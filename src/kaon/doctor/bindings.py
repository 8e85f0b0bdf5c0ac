"""Bindings that failed, and those that have outlived their host or their migration."""

from collections.abc import Iterator
from urllib.parse import quote

from sqlalchemy import bindparam, exists, or_, select

from kaon.doctor.findings import ERROR, WARNING, Finding, Subject, shell
from kaon.networking.agents.hosts import Host
from kaon.networking.agents.kinds import SRIOV
from kaon.networking.agents.tables import agents
from kaon.networking.ports import binding
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.tables import inactive_bindings, ports
from kaon.store.transaction import Row, Transaction

_TYPE = ports.c["binding:vif_type"]
_ITS_AGENTS = exists().where(agents.c.host == ports.c[HOST])
_FOR_FUNCTIONS = agents.c.binary == bindparam("sriov")
# A subport only follows its parent.
_BROKEN = select(*ports.c["id", "name", HOST, "binding:failure_reason"], _TYPE).where(
    ports.c.vlan_tag.is_(None),
    or_(
        _TYPE == binding.FAILED,
        binding.on_switch(_TYPE) & ~_ITS_AGENTS.where(~_FOR_FUNCTIONS),
        (_TYPE == binding.VIRTUAL_FUNCTION) & ~_ITS_AGENTS.where(_FOR_FUNCTIONS),
    ),
)
_INACTIVE = select(*ports.c["id", "name", "binding:profile"], inactive_bindings.c[HOST]).join_from(
    inactive_bindings, ports
)
_TOKEN = '"X-Auth-Token: $(openstack token issue -f value -c id)"'


def check(tx: Transaction, hosts: dict[str, Host], api_url: str) -> Iterator[Finding]:
    for port in tx.all(_BROKEN, sriov=SRIOV.binary):
        if port["binding:vif_type"] == binding.FAILED:
            yield _failed(port, hosts[port[HOST]])
        else:
            yield _stranded(port)
    for port in tx.all(_INACTIVE):
        if not port["binding:profile"].get("migrating_to"):
            yield _leftover(port, api_url)


def _failed(port: Row, host: Host) -> Finding:
    remedy = "Mend that, and bind it again."
    command = shell("openstack port set", f"--host={port[HOST]}", port["id"])
    if not host.agents:
        remedy, command = "Unbind it, or bind it to a host that exists.", _unbind(port)
    cause = port["binding:failure_reason"]
    return Finding("binding-failed", ERROR, Subject.of("port", port), cause, remedy, command)


def _stranded(port: Row) -> Finding:
    return Finding(
        "binding-stranded",
        ERROR,
        Subject.of("port", port),
        f"It is bound to {port[HOST]}, whose agent has been deleted.",
        "Unless that host is coming back, move its server or unbind it.",
        _unbind(port),
    )


def _leftover(port: Row, api_url: str) -> Finding:
    url = f"{api_url}/ports/{port['id']}/bindings/{quote(port[HOST], safe='')}"
    return Finding(
        "binding-leftover",
        WARNING,
        Subject.of("port", port),
        f"It has an inactive binding to {port[HOST]}, and no live migration is under way. Nova"
        " cannot move its server there until that is gone.",
        "Unless a migration is just starting or waits to be confirmed, delete it.",
        shell(f"curl -X DELETE -H {_TOKEN}", url),
    )


def _unbind(port: Row) -> str:
    return shell("openstack port unset --host", port["id"])
