"""Adds the order of simulations. Existing ones are ordered by name, with numbers compared by value."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "simulation_positions",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False),
    )
    op.add_column("changes", sa.Column("simulation_order", ARRAY(sa.Text)))
    # The two replacements pad every number to 20 digits.
    op.execute(r"""
        INSERT INTO simulation_positions
        SELECT heads.key, row_number() OVER (ORDER BY regexp_replace(
            regexp_replace(lower(name), '([0-9]+)', repeat('0', 20) || '\1', 'g'), '0*([0-9]{20})', '\1', 'g'
        ), heads.key)
        FROM heads JOIN revisions ON revisions.id = heads.revision
        WHERE heads.branch = 1 AND heads.kind = 'simulation'""")
