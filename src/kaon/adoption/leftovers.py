"""What the import never touches and the operator must know of: settings, and others' objects."""

from kaon.adoption import kinds
from kaon.adoption.findings import Findings
from kaon.adoption.neutron import Snapshot
from kaon.errors import KaonError
from kaon.server.app import application
from kaon.settings import Settings
from kaon.store.database import Database

_SETTING = "setting"


def report(snapshot: Snapshot, settings: Settings, staged: Database, findings: Findings) -> None:
    for path, ids in snapshot.foreign.items():
        words, effect = kinds.FOREIGN[path]
        for object_id in ids:
            what = f"Kaon has no such thing, so {effect}."
            findings.loss(words, object_id, what, "Delete it in Neutron, or do without it.")
    for each in settings.differences:
        findings.loss(
            _SETTING,
            f"{each.source}: [{each.section}] {each.option}",
            f"It is not honoured: {each.effect}.",
            "If the cloud can do without it, take it out of the files that Kaon gets.",
        )
    if settings.auth == "auto" and not settings.uses_keystone:
        findings.loss(
            _SETTING,
            "[keystone_authtoken]",
            "No file names Keystone, so Kaon would issue tokens itself and know no project.",
            "Give the file that has that section.",
        )
    try:
        application(staged, settings)
    except KaonError as error:  # such as a policy file that cannot be applied
        findings.loss(_SETTING, "", f"`kaon serve` would not start: {error}", "Mend that first.")
