"""Extends the index that retention scans to the trials that have a customer but no turns."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.drop_index("trials_with_transcript", "trials")
    op.create_index(
        "trials_with_transcript",
        "trials",
        ["finished_at"],
        postgresql_where=sa.text("result -> 'turns' <> '[]' OR result -> 'customer' <> 'null'"),
    )
