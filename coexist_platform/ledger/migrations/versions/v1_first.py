"""The first ledger."""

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
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("topic_id", sa.Text, nullable=False),
        sa.Column("kafka_partition", sa.Integer, nullable=False),
        sa.Column("kafka_offset", sa.BigInteger, nullable=False),
        sa.Column("timestamp_ms", sa.BigInteger, nullable=False),
        sa.Column("raw_key", sa.LargeBinary),
        sa.Column("raw_value", sa.LargeBinary),
        sa.Column("headers", sa.Text, nullable=False),
        sa.Column("schemas", sa.Text),
        sa.Column("row_key", sa.LargeBinary),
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
    if op.get_bind().dialect.name == "postgresql":
        # Its planner would keep samples of these, where no erasure reaches.
        for name in ("raw_key", "raw_value", "headers", "row_key"):
            op.execute(f"ALTER TABLE dead_letters ALTER {name} SET STATISTICS 0")
    op.create_table(
        "notices",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("text", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.create_table(
        "compactions",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("instant", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "audits",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("examined_through", sa.Text, nullable=False),
        sa.Column("outside_commits", sa.BigInteger, nullable=False),
        sa.Column("last_outside_commit", sa.Text, nullable=False),
        sa.Column("keys_stamp", sa.Text, nullable=False),
        sa.Column("duplicates", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "check_states",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("check_name", sa.Text, primary_key=True),
        sa.Column("passed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("check_name", sa.Text, nullable=False),
        sa.Column("passed", sa.Boolean, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("repeats", sa.Integer, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alert_channels",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("told_through", sa.Integer, nullable=False),
        sa.Column("sent_at", sa.Double, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("retry_at", sa.Double, nullable=False),
        sa.Column("problem", sa.Text),
    )
    op.create_table(
        "cursors",
        sa.Column("consumer", sa.Text, primary_key=True),
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("point", sa.Text, nullable=False),
        sa.Column("confirmed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "reads",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("consumer", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("since_instant", sa.Text),
        sa.Column("instant", sa.Text, nullable=False),
        sa.Column("point", sa.Text, nullable=False),
        sa.Column("is_confirmed", sa.Boolean, nullable=False),
        sa.Column("awaits", sa.Text),
        sa.Index("reads_of_consumer", "consumer", "table_name", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("key_check", sa.Text, nullable=False),
        sa.Column("receipt", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double),
        sa.Column("is_urgent", sa.Boolean, nullable=False),
        sa.Column("writes_suppressed", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "erasure_files",
        sa.Column("erasure", sa.Integer, primary_key=True),
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("is_awaited", sa.Boolean, nullable=False),
    )
    op.create_table(
        "receipts",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("erasure", sa.Integer, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "suppressions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("erasure", sa.Integer, nullable=False),
        sa.UniqueConstraint("scope", "digest", "erasure", name="one_per_erasure"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "decisions",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "reconciliations",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("process", sa.Text, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "tallies",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "tally_marks",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
