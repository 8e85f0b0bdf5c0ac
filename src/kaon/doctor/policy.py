"""Policy files that are not in force."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kaon.doctor.findings import ERROR, WARNING, Finding, Subject, shell


class PolicyTrouble(NamedTuple):
    # Why the last reload failed, so that the rules in force are not those in the files.
    refusal: str = ""
    # It lies where `policy.yaml` is looked for in vain, under a name that is not read.
    unread: Path | None = None


def check(trouble: PolicyTrouble) -> Iterator[Finding]:
    # This runs in a worker, whose parent is `kaon serve`.
    is_unit = "NOTIFY_SOCKET" in os.environ
    reload = "systemctl reload kaon" if is_unit else f"kill -HUP {os.getppid()}"
    if trouble.refusal:
        yield Finding(
            "policy-refused",
            ERROR,
            Subject("policy", ""),
            f"The last reload refused the policy files, so older rules apply. {trouble.refusal}",
            "Mend that, and run this on the server's machine. Until then, it cannot be restarted.",
            reload,
        )
    if trouble.unread:
        rename = shell("mv --", trouble.unread, trouble.unread.with_name("policy.yaml"))
        yield Finding(
            "policy-unread",
            WARNING,
            Subject("policy", str(trouble.unread)),
            f"The rules in {trouble.unread} are not in force, since no option names that file.",
            "To use it, rename it and reload. If it is a leftover, delete it and reload.",
            f"{rename} && {reload}",
        )
