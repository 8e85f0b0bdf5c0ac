"""Policy files that are not in force."""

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
    if trouble.refusal:
        yield Finding(
            "policy-refused",
            ERROR,
            Subject("policy", ""),
            f"The last reload refused the policy files, so older rules apply. {trouble.refusal}",
            "Mend that and reload. Until then, this server cannot be restarted.",
            "systemctl reload kaon",
        )
    if trouble.unread:
        yield Finding(
            "policy-unread",
            WARNING,
            Subject("policy", str(trouble.unread)),
            f"The rules in {trouble.unread} are not in force, since no option names that file.",
            "To use it, rename it and reload. If it is a leftover, delete it and reload.",
            shell("mv --", str(trouble.unread), str(trouble.unread.with_name("policy.yaml"))),
        )
