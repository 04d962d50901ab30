"""Keeps who paused a table, why a check does not pass, and when ingest woke an erasure."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("table_conditions", sa.Column("pause_signature", sa.Text))
    op.add_column("check_states", sa.Column("caveat", sa.Text))
    op.add_column("check_states", sa.Column("message", sa.Text))
    op.add_column("check_states", sa.Column("at", sa.Double))
    op.add_column("erasures", sa.Column("woken_at", sa.Double))
