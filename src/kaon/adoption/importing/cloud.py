"""The steps of an import, each after those that it refers to."""

from kaon.adoption import kinds
from kaon.adoption.importing import agents, networks, policies, ports, routers, security
from kaon.adoption.importing.intake import Intake
from kaon.networking.api import assembly
from kaon.networking.model.context import timestamp
from kaon.store import facts


def add(intake: Intake) -> None:
    facts.cloud_id(intake.tx)
    facts.write(intake.tx, facts.ADOPTED_AT, timestamp())
    agents.add(intake)
    policies.add_qos(intake)
    networks.add(intake)
    security.add(intake)
    gateways = routers.gateway_ports(intake)
    limited = {each.link.port_id: each.qos_policy_id for each in gateways if each.qos_policy_id}
    routers.add(intake, ports.add(intake, limited), gateways)
    security.add_logs(intake)
    policies.add_grants(intake)
    policies.add_quotas(intake)
    for kind in kinds.KINDS:
        intake.add_tags(kind)
    # As a start would, so that the comparison sees what clients will.
    assembly.prepare(intake.tx, intake.settings)
