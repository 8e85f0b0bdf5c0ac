"""Terraform cannot tell that its cloud has moved."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from kaon.host import programs
from tests.support.lab import succeeded
from tests.support.needs import unavailable
from tests.support.server import clean_environment

# Debian has neither.
PACKAGES = ["terraform=1.15.5", "terraform-provider-openstack=1.31.0"]


@pytest.fixture
def terraform(cloud, tmp_path):
    prefix = cloud.state / "terraform"
    if not (prefix / "bin/terraform").exists():
        if programs.missing(["micromamba"]):
            unavailable("micromamba, which installs Terraform and its provider, is not installed")
        create = ["create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run(["micromamba", *create, *PACKAGES], check=True)
    shutil.copy(Path(__file__).with_name("main.tf"), tmp_path)
    environment = clean_environment() | cloud.variables | {"CHECKPOINT_DISABLE": "1"}
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 600}

    def terraform(*arguments):
        command = [prefix / "bin/terraform", *arguments, "-no-color", "-input=false"]
        return succeeded(subprocess.run(command, env=environment, **options))

    terraform("init", f"-plugin-dir={prefix}/plugins")
    return terraform


def test_a_state_from_neutron_needs_no_change_and_can_be_worked_on(cloud, terraform, tmp_path):
    def as_read():
        """A plan passes over the fields that the configuration does not set."""
        terraform("apply", "-auto-approve", "-refresh-only")
        resources = json.loads((tmp_path / "terraform.tfstate").read_text())["resources"]
        return {
            (resource["type"], resource["name"], field): value
            for resource in resources
            for field, value in resource["instances"][0]["attributes"].items()
        }

    terraform("apply", "-auto-approve")
    before = as_read()
    cloud.adopt()
    assert "No changes" in terraform("plan", "-detailed-exitcode")
    assert as_read() == before

    faster = "-var=max_kbps=30000"
    assert "0 added, 2 changed, 0 destroyed" in terraform("apply", "-auto-approve", faster)
    terraform("plan", "-detailed-exitcode", faster)
    terraform("destroy", "-auto-approve", faster)
    assert cloud.admin.list("network", name="tf-net") == []
    cloud.ovn.settle()
