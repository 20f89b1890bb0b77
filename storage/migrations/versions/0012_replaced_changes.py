"""Links a change to the one that it replaces."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("changes", sa.Column("replaces", sa.BigInteger, sa.ForeignKey("changes.id")))
    op.create_index("ix_changes_replaces", "changes", ["replaces"])
