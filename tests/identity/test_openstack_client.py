import subprocess
import sys

from tests.identity.helpers import listed, unique
from tests.support.server import clean_environment

# One process runs them all, since the client takes a second to load.
RUN_EACH = """
import shlex, sys
from openstackclient.shell import main
for line in sys.argv[1:]:
    if main(shlex.split(line)):
        sys.exit(f"failed: {line}")
"""


def openstack(server, *commands):
    clouds = {"OS_CLIENT_CONFIG_FILE": str(server.state_dir / "clouds.yaml"), "OS_CLOUD": "kaon"}
    result = subprocess.run(
        [sys.executable, "-c", RUN_EACH, *commands],
        env=clean_environment() | clouds,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_openstack_client_manages_accounts_and_the_catalog(server):
    name = unique()
    output = openstack(
        server,
        f"project create {name} --domain default --tag a --property cost=7",
        f"project set {name} --description Demo",
        f"user create {name} --project {name} --password secret --email a@example.test",
        f"user set {name} --password another",
        f"role create {name}",
        f"role add {name} --project {name} --project-domain Default --user {name}",
        f"role assignment list --user {name} --names -f value -c Role -c Project",
        f"project list --user {name} --long -f value -c Name -c Description",
        f"region create {name}",
        f"service create {name} --name {name}",
        f"endpoint create {name} public http://example.test --region {name}",
        f"endpoint list --service {name} -f value -c URL",
        "catalog list -f value -c Type",
        "token issue -f value -c project_id",
        f"role remove {name} --project {name} --user {name}",
        *(f"{noun} delete {name}" for noun in ("service", "region", "role", "user", "project")),
    )
    expected = [f"{name} {name}@Default", f"{name} Demo", "http://example.test", "network"]
    assert {*expected, server.admin.project_id} <= set(output)
    assert listed(server.admin, "projects", f"name={name}") == []
