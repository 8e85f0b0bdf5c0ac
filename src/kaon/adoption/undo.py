"""The way back, from first to last."""

from collections.abc import Callable, Sequence
from contextlib import closing

from kaon.adoption import changes
from kaon.adoption.changes import Change
from kaon.adoption.stale_connections import Flush, needed_flush
from kaon.errors import KaonError
from kaon.ovn import connect
from kaon.ovn.takeover import giving_back
from kaon.server import backup
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store import migrations


def undo(
    state: StateDir, settings: Settings, accept: Callable[[Sequence[Change], Flush | None], None]
) -> tuple[list[Change], Flush | None]:
    """Returns what was changed under Kaon, and what the hosts need.

    `accept` sees both first, and raises to keep things as they are.
    """
    if not (settings.ovn_northbound or settings.ovn_southbound):
        raise KaonError("Where is OVN? Give the --config-file or the addresses that Kaon ran with.")
    connect.check_settings(settings)
    with closing(backup.existing_database(state, settings.database)) as database:
        migrations.upgrade(database)
        giving_back.check(database, settings)
        lost = database.read(lambda tx: changes.since_import(tx, settings))
        accept(lost, flush := database.read(needed_flush))
        giving_back.give_back(database, settings)
    return lost, flush
