"""The addresses and segment IDs that are taken, as runs of consecutive numbers."""

from typing import Annotated

from kaon.store.tables import Column, Record, Table


class TakenRun(Record):
    # A subnet's ID, or a segment's `space`.
    space: Annotated[str, Column(80, primary_key=True)]
    # Neither database has 128-bit integers; big-endian bytes compare in the same order.
    last: Annotated[bytes, Column(primary_key=True)]
    first: bytes


TAKEN_RUNS = Table("taken_runs", TakenRun, sqlite_with_rowid=False)
