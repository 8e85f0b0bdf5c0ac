"""What users install must serve without the checkout, with only its declared dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import server
from tests.support.needs import unavailable
from tests.support.server import Server

ROOT = Path(__file__).parents[1]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def wheel(pip, folder):
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    [built] = folder.glob("kaon-*.whl")
    return built


def git_url(_pip, folder):
    """A repository of the working tree, so that the test sees changes not yet committed."""
    if not shutil.which("git"):
        unavailable("git is not installed")
    run("git", "init", folder)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=ROOT)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot")
    return f"git+file://{folder}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_kaon_serves(source, tmp_path, monkeypatch):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv]
    requirement = source(pip, tmp_path / "source")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(server, "KAON", [venv / "bin/kaon"])

    with Server(ovn="auto") as installed:
        port = installed.admin.port(installed.admin.network("10.0.0.0/24"))
        assert port["fixed_ips"][0]["ip_address"].startswith("10.0.0.")
        assert installed.admin.request("GET", "/ui").status == 200
    [assets] = venv.glob("lib/*/site-packages/kaon/dashboard/assets")
    assert files_in(assets) == files_in(ROOT / "src/kaon/dashboard/assets")
    [script] = venv.glob("lib/*/site-packages/kaon/lab/udhcpc-script")
    assert os.access(script, os.X_OK)
