"""Kaon as the whole control plane, or beside another cloud's Keystone and Placement."""

import uuid
from contextlib import contextmanager
from typing import Any, NamedTuple

from benchmarks.services import ini
from interop.cloud import HOSTS, connect, placement, providers, variables
from tests.outside.cloud import exported_by
from tests.support.client import Client
from tests.support.lab import Lab, lab_beside_server
from tests.support.server import Server


class Deployment(NamedTuple):
    lab: Lab
    admin: Any
    service_login: dict
    member_login: dict
    # By service type, what is not in the catalog.
    endpoints: dict


def alone(stack, nova):
    """Kaon is told nothing of Nova: the catalog is all that it needs."""
    lab = stack.enter_context(lab_beside_server(config=nova.kaon_config))
    login = exported_by(lab.server.state_dir / "openrc")
    identity = connect(login, {}).identity
    for kind, url in nova.endpoints.items():
        service = identity.create_service(type=kind, name=kind)
        where = {"interface": "public", "region_id": login["region_name"]}
        identity.create_endpoint(service_id=service.id, url=url, **where)
    return Deployment(lab, connect(login, {}), *_accounts(stack, login), {})


def inside(stack, nova, login):
    """The cloud's catalog stays as it is. Its new users and providers go again at the end."""
    outside = connect(login, {})
    taken = [host for host in HOSTS if providers(outside, name=host)]
    assert not taken, f"The cloud's Placement has providers named {taken} already."
    stack.callback(_remove_providers, outside)
    service, member = _accounts(stack, login)
    to_nova = service | {"endpoint_override": nova.endpoints["compute"]}
    config = ini({"keystone_authtoken": service, "placement": service, "nova": to_nova})
    server = stack.enter_context(Server(ovn="managed", config=config))
    endpoints = nova.endpoints | {"network": server.origin}
    server.variables = variables(service, endpoints)
    server.admin = Client(server.origin, connect(service, {}).auth_token)
    lab = Lab(server)
    stack.callback(lab.down)
    return Deployment(lab, connect(service, endpoints), service, member, endpoints)


def _accounts(stack, login):
    admin = connect(login, {})
    return [
        stack.enter_context(_account(admin, login, *roles))
        for roles in (["admin", "service"], ["member"])
    ]


@contextmanager
def _account(admin, login, *roles):
    """Yields the login of a new user, who has these roles in a new project."""
    name, password = f"interop-{uuid.uuid4().hex[:8]}", uuid.uuid4().hex
    project = admin.identity.create_project(name=name, domain_id="default")
    user = admin.identity.create_user(name=name, password=password, domain_id="default")
    try:
        for role_name in roles:
            [role] = admin.identity.roles(name=role_name)
            admin.identity.assign_project_role_to_user(project, user, role)
        yield {
            **{key: login[key] for key in ("auth_url", "region_name") if key in login},
            "auth_type": "password",
            "username": name,
            "password": password,
            "project_name": name,
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        }
    finally:
        admin.identity.delete_user(user)
        admin.identity.delete_project(project)


def _remove_providers(admin):
    roots = [root["uuid"] for host in HOSTS for root in providers(admin, name=host)]
    trees = [provider for root in roots for provider in providers(admin, in_tree=root)]
    # Children first: each has its parent's name and more.
    for provider in sorted(trees, key=lambda provider: -len(provider["name"])):
        path = f"/resource_providers/{provider['uuid']}"
        for consumer_id in placement(admin, f"{path}/allocations")["allocations"]:
            placement(admin, f"/allocations/{consumer_id}", "DELETE")  # a failed scenario's
        placement(admin, path, "DELETE")
