"""What hosts say that they enforce."""

from alembic import op
from sqlalchemy import JSON, Column

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("agents", Column("enforcement", JSON, nullable=False, server_default="{}"))
    op.add_column("agents", Column("held_slots", JSON, nullable=False, server_default="[]"))
