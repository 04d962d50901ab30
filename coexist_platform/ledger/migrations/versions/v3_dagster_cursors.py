"""Notes which cursors a Dagster step has advanced. Others are marked when they next advance."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("cursors", sa.Column("is_dagster_step", sa.Boolean))
