"""Tells when the host that a server is migrating to is ready for the server's ports.

That host claims a port as an additional chassis before it has the port's flows. It answers a
heartbeat only once its flows are in place, so the next answer after the claim is the sign. If it
has a metadata agent, that must serve the port too.
"""

from kaon.ovn.metadata_agents import MetadataAgents
from kaon.ovn.southbound import Southbound


class MigrationTargets:
    def __init__(self, southbound: Southbound, metadata: MetadataAgents) -> None:
        self._southbound, self._metadata = southbound, metadata
        # For each port, the chassis and the heartbeat that it must answer.
        self._awaited: dict[str, tuple[str, int]] = {}

    def need_heartbeat(self) -> bool:
        claimed = self._southbound.second_claims
        for port_id, chassis in claimed.items():
            self._awaited[port_id] = chassis, self._southbound.heartbeat + 1
        is_needed = bool(claimed)
        claimed.clear()
        return is_needed

    def ready(self) -> dict[str, str]:
        """The host of each port that has become ready since the last call."""
        if not self._awaited:
            return {}
        answers, hosts = self._southbound.answers, {}
        for port_id, (uuid, heartbeat) in list(self._awaited.items()):
            chassis = self._southbound.second_host(port_id, uuid)
            if chassis and answers.get(chassis.name, 0) < heartbeat:
                continue
            if chassis and self._metadata.unserved({port_id: chassis.name}):
                continue
            del self._awaited[port_id]
            if chassis:
                hosts[port_id] = chassis.hostname
        return hosts
