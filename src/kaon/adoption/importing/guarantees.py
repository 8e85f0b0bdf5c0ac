"""Bound ports' claims on bandwidth and packet rate. They stay in Placement as they are.

A request group's ID follows from the order of its rules, which in Neutron is its database's. Nova
looks a group up in the port's `allocation`, so that takes Kaon's IDs, as it does in Neutron when a
port's policy changes.
"""

from collections.abc import Mapping, Sequence

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.adoption.neutron import binding_id
from kaon.networking.model.base import FreeForm
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.ports import Claim, Port
from kaon.networking.subjects.bandwidth.allocations import consumer_of
from kaon.networking.subjects.bandwidth.requests import RequestGroup, request_groups_of
from kaon.store.tables import replace

_RENAMED = "Its request groups have other IDs in Kaon, and its profile's allocation follows them."


class _Group(msgspec.Struct):
    id: str
    resources: Mapping[str, int]


class _Request(msgspec.Struct):
    request_groups: Sequence[_Group] = ()


class _Asking(msgspec.Struct):
    resource_request: _Request | None = None


def claiming(intake: Intake, ports: list[Port]) -> list[Port]:
    named = [port for port in ports if port.is_bound and port.binding_profile.get("allocation")]
    changed = {}
    for port, providers in zip(named, _providers(intake, named), strict=True):
        claims = {
            group.kind: Claim(consumer=consumer_of(port), provider=key, resources=group.resources)
            for group, key in providers
        }
        profile = _profile(port, providers)
        if profile != port.binding_profile:
            intake.findings.note(kinds.PORT.words, port.id, _RENAMED)
            for name in "binding:profile", "resource_request":
                intake.findings.explain(kinds.PORT.words, port.id, name)
        if claims and not intake.settings.placement:
            intake.findings.loss(
                kinds.PORT.words,
                port.id,
                "Its guarantee is claimed in a Placement that the config files do not name.",
                "Give the file that has Neutron's [placement].",
            )
        changed[port.id] = replace(port, claims=claims, binding_profile=profile)
    return [changed.get(port.id, port) for port in ports]


def inactive_profile(intake: Intake, trial: Port) -> FreeForm:
    """`trial` is the port as it would be under that binding."""
    if not trial.binding_profile.get("allocation"):
        return trial.binding_profile
    key = binding_id(trial.id, trial.binding_host_id)
    intake.findings.explain(kinds.INACTIVE_BINDING, key, "profile")
    return _profile(trial, _providers(intake, [trial])[0])


def _profile(port: Port, providers: list[tuple[RequestGroup, str]]) -> FreeForm:
    allocation = {group.id: provider_id for group, provider_id in providers}
    return {**port.binding_profile, "allocation": allocation} if providers else port.binding_profile


def _providers(intake: Intake, ports: list[Port]) -> list[list[tuple[RequestGroup, str]]]:
    """For each port, those of its groups for which its `allocation` names a provider."""
    networks = NETWORKS.by_id(intake.tx, (port.network_id for port in ports))
    known = [port for port in ports if port.network_id in networks]
    asked = request_groups_of(intake.tx, known, networks)
    groups = {port.id: own for port, own in zip(known, asked, strict=True)}
    return [
        [(g, key) for g in groups.get(port.id, ()) if (key := _provider(intake, port, g))]
        for port in ports
    ]


def _provider(intake: Intake, port: Port, group: RequestGroup) -> str | None:
    allocation = port.binding_profile["allocation"]
    if not isinstance(allocation, dict):  # as Neutron wrote it when there was only bandwidth
        is_bandwidth = any(name.startswith("NET_BW_") for name in group.resources)
        return allocation if isinstance(allocation, str) and is_bandwidth else None
    shown = msgspec.json.decode(intake.snapshot.of(kinds.PORT.words)[port.id], type=_Asking)
    for theirs in shown.resource_request.request_groups if shown.resource_request else ():
        if theirs.resources.keys() & group.resources.keys():
            named = allocation.get(theirs.id)
            return named if isinstance(named, str) else None
    return None
