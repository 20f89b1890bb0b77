"""Adds the judge's version to runs, and its analyses of criteria."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("judge_version", sa.Text, nullable=False, server_default="1"))
    op.create_table(
        "criterion_analyses",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("criterion_md5", sa.Text, nullable=False, index=True),
        sa.Column("analysis", JSONB, nullable=False),
    )
