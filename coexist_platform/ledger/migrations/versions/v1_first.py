"""Table conditions, dead letters and notices."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "table_conditions",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("stop_reason", sa.Text),
        sa.Column("spec_digest", sa.Text),
        sa.Column("accepted", sa.Text),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("retry_at", sa.Double, nullable=False),
    )
    op.create_table(
        "dead_letters",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("topic_id", sa.Text, nullable=False),
        sa.Column("kafka_partition", sa.Integer, nullable=False),
        sa.Column("kafka_offset", sa.BigInteger, nullable=False),
        sa.Column("timestamp_ms", sa.BigInteger, nullable=False),
        sa.Column("raw_key", sa.LargeBinary),
        sa.Column("raw_value", sa.LargeBinary),
        sa.Column("headers", sa.Text, nullable=False),
        sa.Column("schemas", sa.Text),
        sa.Column("row_key", sa.Text),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.UniqueConstraint(
            "table_name",
            "topic",
            "topic_id",
            "kafka_partition",
            "kafka_offset",
            name="one_per_record",
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "notices",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("text", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
    )
