"""The way back, from first to last."""

from collections.abc import Callable, Sequence
from contextlib import closing

from kaon.adoption import changes
from kaon.adoption.changes import Change
from kaon.errors import KaonError
from kaon.ovn import connect
from kaon.ovn.takeover import giving_back
from kaon.server import backup
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store import migrations


def undo(
    state: StateDir, settings: Settings, accept: Callable[[Sequence[Change]], None]
) -> list[Change]:
    """Returns what was changed under Kaon. `accept` sees it first, and raises to keep it."""
    if not (settings.ovn_northbound or settings.ovn_southbound):
        raise KaonError("Where is OVN? Give the --config-file or the addresses that Kaon ran with.")
    connect.check_settings(settings)
    with closing(backup.existing_database(state, settings.database)) as database:
        migrations.upgrade(database)
        giving_back.check(database, settings)
        lost = database.read(lambda tx: changes.since_import(tx, settings))
        accept(lost)
        giving_back.give_back(database, settings)
    return lost
