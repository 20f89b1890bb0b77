"""Adds the articles' search postings, and whether a run's agent had any content."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "article_postings",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("postings", sa.LargeBinary, nullable=False),
    )
    op.add_column("runs", sa.Column("lacks_content", sa.Boolean, nullable=False, server_default="false"))
