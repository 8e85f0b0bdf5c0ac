"""Which SDK and client run their functional tests, and what those assume from DevStack."""

import json
import uuid

from tests.support.routers import add_default_pool, external

# The client's tests use Tempest's parser of tables.
PACKAGES = ["openstacksdk==4.27.0", "python-openstackclient==10.5.0", "tempest==47.0.0", "oslotest"]


def configure(server, folder):
    """Creates what DevStack would have, and clouds.yaml. Returns the tests' environment."""
    # Not flat, or a test that makes a flat network skips.
    on_vlan = {"provider:network_type": "vlan", "provider:physical_network": "physnet0"}
    external(server.admin, "172.24.4.0/24", name="public", is_default=True, **on_vlan)
    add_default_pool(server.admin)
    _add_used_compute_node(server.admin)
    openrc = server.openrc
    admin = {
        "auth_url": openrc["OS_AUTH_URL"],
        "username": openrc["OS_USERNAME"],
        "password": openrc["OS_PASSWORD"],
        "project_name": openrc["OS_PROJECT_NAME"],
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }
    logins = {
        "devstack": admin | new_member(server.admin, "demo"),
        "devstack-alt": admin | new_member(server.admin, "alt_demo"),
        "devstack-admin": admin,
        "devstack-admin-demo": admin | {"project_name": "demo"},
        "devstack-system-admin": admin,
    }
    region = openrc["OS_REGION_NAME"]
    clouds = {name: {"auth": auth, "region_name": region} for name, auth in logins.items()}
    # The tests run in this folder, where the SDK looks first.
    (folder / "clouds.yaml").write_text(json.dumps({"clouds": clouds}))
    return {"OS_TEST_TIMEOUT": "300", "OS_LOG_CAPTURE": "true"}


def new_member(admin, name):
    """The login of a user in a project of the same name, where the admin has its role too."""

    def identity(method, path, body=None):
        return admin.request(method, f"/identity/v3/{path}", body).ok()

    password = uuid.uuid4().hex
    project = identity("POST", "projects", {"project": {"name": name}})["project"]
    user = identity("POST", "users", {"user": {"name": name, "password": password}})["user"]
    for user_id, role_name in (user["id"], "member"), (admin.user_id, "admin"):
        [role] = identity("GET", f"roles?name={role_name}")["roles"]
        identity("PUT", f"projects/{project['id']}/users/{user_id}/roles/{role['id']}")
    return {"username": name, "password": password, "project_name": name}


def _add_used_compute_node(admin):
    """What Nova would have put in Placement."""

    def placement(method, path, body):
        version = {"OpenStack-API-Version": "placement 1.38"}
        return admin.request(method, f"/placement/{path}", body, version).ok()

    node = placement("POST", "resource_providers", {"name": "compute"})["uuid"]
    stock = {"inventories": {"VCPU": {"total": 8}}, "resource_provider_generation": 0}
    placement("PUT", f"resource_providers/{node}/inventories", stock)
    claim = {
        "allocations": {node: {"resources": {"VCPU": 1}}},
        "project_id": admin.project_id,
        "user_id": admin.user_id,
        "consumer_generation": None,
        "consumer_type": "INSTANCE",
    }
    placement("PUT", f"allocations/{uuid.uuid4()}", claim)
