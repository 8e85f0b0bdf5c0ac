from collections.abc import Collection

from sqlalchemy import BigInteger, Column, Integer, Table, UniqueConstraint

from kaon.networking.networks.tables import networks
from kaon.rest import tags
from kaon.rest.standard import flag_column, history_columns, id_column, reference, text_column
from kaon.store.schema import metadata, string
from kaon.store.transaction import Row, Transaction

segments = Table(
    "segments",
    metadata,
    id_column(),
    *history_columns(),
    reference("network_id", networks, ondelete="CASCADE"),
    Column("position", Integer, nullable=False),
    Column("name", string()),
    text_column("network_type", 16),
    Column("physical_network", string(64)),
    Column("segmentation_id", BigInteger),
    # The three above without their NULLs, which a unique constraint would let through.
    text_column("space", 80),
    Column("number", BigInteger, nullable=False),
    UniqueConstraint("space", "number"),
)

segment_ranges = Table(
    "segment_ranges",
    metadata,
    id_column(),
    *history_columns(),
    text_column("name"),
    flag_column("default"),
    flag_column("shared"),
    Column("project_id", string()),
    text_column("network_type", 16),
    text_column("physical_network", 64),
    Column("minimum", BigInteger, nullable=False),
    Column("maximum", BigInteger, nullable=False),
)
segment_range_tags = tags.table_for(segment_ranges)


def of_networks(tx: Transaction, network_ids: Collection[str]) -> dict[str, list[Row]]:
    return tx.group_among(segments, "network_id", network_ids, order="position")
