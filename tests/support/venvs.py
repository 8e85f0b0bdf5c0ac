"""Virtual environments for outside programs, which bring libraries that Kaon must not see."""

import subprocess
import sys


def install(venv, packages):
    """Returns the environment's Python. One that has these packages already is kept."""
    python, stamp = venv / "bin/python", venv / "installed"
    if not stamp.exists() or stamp.read_text() != str(packages):
        print(f"Installing {', '.join(packages)} into {venv}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *packages], check=True)
        stamp.write_text(str(packages))
    return python
