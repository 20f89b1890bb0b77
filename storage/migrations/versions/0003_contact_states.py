"""Adds merged and deleted contacts, and erasures that wait for confirmation."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "contact_states",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("merged_into", sa.Text, index=True),
        sa.Column("deleted", sa.Boolean, nullable=False, server_default="false"),
    )
    op.create_table(
        "erasure_requests",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("intercom_id", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False, server_default="open"),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        sa.CheckConstraint("status IN ('open', 'kept', 'erased', 'withdrawn')", "erasure_requests_status"),
    )
    op.create_index(
        "erasure_requests_active",
        "erasure_requests",
        ["kind", "intercom_id"],
        unique=True,
        postgresql_where=sa.text("status IN ('open', 'kept')"),
    )
