"""Stores a change's warnings and a fix's failure reason as JSON, which can hold a message id with parameters.

Existing texts become JSON strings, which are shown untranslated.
"""

from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.alter_column("changes", "warnings", type_=JSONB, postgresql_using="to_jsonb(warnings)")
    # PostgreSQL cannot convert the old default to the new type.
    op.alter_column("fixes", "failure_reason", server_default=None)
    op.alter_column("fixes", "failure_reason", type_=JSONB, postgresql_using="to_jsonb(failure_reason)")
    op.alter_column("fixes", "failure_reason", server_default='""')
