"""What becomes of writes while PostgreSQL's synchronous standby is away.

A commit then waits without end. It is on the primary's disk and cannot be undone, but nobody sees
it yet. Kaon hangs up on it and never cancels it: that would show everyone, OVN too, a change that a
failover loses. So it goes on waiting in PostgreSQL, where it tells every server that the standby is
still away. A process that has met one refuses further writes before they begin, until it is gone.
"""

from typing import Any

import psycopg

from kaon.store.channels import Channel


class StandbyAway(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("PostgreSQL's synchronous standby does not confirm commits")


class Standby:
    def __init__(self, patience: float) -> None:
        self.is_doubted = False
        self._commits_wait = (
            "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            f" AND query_start < clock_timestamp() - interval '{patience} s')"
        )
        # Only a member of pg_read_all_stats sees the state. For others, any standby counts.
        none_is_connected = (
            "current_setting('synchronous_standby_names') <> ''"
            " AND current_setting('synchronous_commit') NOT IN ('off', 'local')"
            " AND NOT EXISTS (SELECT FROM pg_stat_replication"
            " WHERE coalesce(sync_state, 'sync') IN ('sync', 'quorum'))"
        )
        self.is_away_sql = (
            f"NOT pg_is_in_recovery() AND ({self._commits_wait} OR {none_is_connected})"
        )

    def holds_commits_up(self, probe: psycopg.Connection[Any]) -> bool:
        [(does,)] = probe.execute(f"SELECT {self._commits_wait}")
        self.is_doubted |= does
        return bool(does)

    def demand(self, channel: Channel) -> None:
        """Raises if it is away. That costs a query only while there is a reason for doubt."""
        if self.is_doubted:
            [(is_away,)] = channel.rows(f"SELECT {self.is_away_sql}", ())
            if is_away:
                raise StandbyAway
            self.is_doubted = False
