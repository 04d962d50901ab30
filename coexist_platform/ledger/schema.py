"""The ledger's tables as they are today. Each change to them is a migration."""

import sqlalchemy as sa

REVISION = "5"

metadata = sa.MetaData()

conditions = sa.Table(
    "table_conditions",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Column("stop_reason", sa.Text),
    sa.Column("spec_digest", sa.Text),
    sa.Column("accepted", sa.Text),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("retry_at", sa.Double, nullable=False),
    sa.Column("pause_signature", sa.Text),
)

dead_letters = sa.Table(
    "dead_letters",
    metadata,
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
        "table_name", "topic", "topic_id", "kafka_partition", "kafka_offset", name="one_per_record"
    ),
    sqlite_autoincrement=True,
)

notices = sa.Table(
    "notices",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("text", sa.Text, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
)

compactions = sa.Table(
    "compactions",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("instant", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
)

audits = sa.Table(
    "audits",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("examined_through", sa.Text, nullable=False),
    sa.Column("outside_commits", sa.BigInteger, nullable=False),
    sa.Column("last_outside_commit", sa.Text, nullable=False),
    sa.Column("keys_stamp", sa.Text, nullable=False),
    sa.Column("duplicates", sa.BigInteger, nullable=False),
)

check_states = sa.Table(
    "check_states",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("check_name", sa.Text, primary_key=True),
    sa.Column("passed", sa.Boolean, nullable=False),
    sa.Column("caveat", sa.Text),
    sa.Column("message", sa.Text),
    sa.Column("at", sa.Double),
)

alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("check_name", sa.Text, nullable=False),
    sa.Column("passed", sa.Boolean, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("repeats", sa.Integer, nullable=False),
    sqlite_autoincrement=True,
)

alert_channels = sa.Table(
    "alert_channels",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("told_through", sa.Integer, nullable=False),
    sa.Column("sent_at", sa.Double, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("retry_at", sa.Double, nullable=False),
    sa.Column("problem", sa.Text),
)

cursors = sa.Table(
    "cursors",
    metadata,
    sa.Column("consumer", sa.Text, primary_key=True),
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("point", sa.Text, nullable=False),
    sa.Column("confirmed_at", sa.Double, nullable=False),
    sa.Column("is_dagster_step", sa.Boolean),
)

reads = sa.Table(
    "reads",
    metadata,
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

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("key_check", sa.Text, nullable=False),
    sa.Column("receipt", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double),
    sa.Column("is_urgent", sa.Boolean, nullable=False),
    sa.Column("writes_suppressed", sa.BigInteger, nullable=False),
    sa.Column("woken_at", sa.Double),
)

erasure_files = sa.Table(
    "erasure_files",
    metadata,
    sa.Column("erasure", sa.Integer, primary_key=True),
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("is_awaited", sa.Boolean, nullable=False),
)

receipts = sa.Table(
    "receipts",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("erasure", sa.Integer, nullable=False),
    sa.Column("document", sa.Text, nullable=False),
)

suppressions = sa.Table(
    "suppressions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("erasure", sa.Integer, nullable=False),
    sa.UniqueConstraint("scope", "digest", "erasure", name="one_per_erasure"),
    sqlite_autoincrement=True,
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("document", sa.Text, nullable=False),
)

reconciliations = sa.Table(
    "reconciliations",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("process", sa.Text, primary_key=True),
    sa.Column("document", sa.Text, nullable=False),
)

rollups = sa.Table(
    "tallies",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("document", sa.Text, nullable=False),
)

rollup_marks = sa.Table(
    "tally_marks",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("document", sa.Text, nullable=False),
)

identity = sa.Table("identity", metadata, sa.Column("id", sa.Text, primary_key=True))

replays = sa.Table(
    "replays",
    metadata,
    sa.Column("letter", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
)

write_back_cursors = sa.Table(
    "write_back_cursors",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("document", sa.Text, nullable=False),
)

undelivered = sa.Table(
    "undelivered",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("may_pass", sa.Boolean, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("tried_at", sa.Double, nullable=False),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("first", sa.BigInteger, nullable=False),
    sa.Column("last", sa.BigInteger, nullable=False),
    sa.Column("columns", sa.Text, nullable=False),
    sa.Column("inserted", sa.Integer, nullable=False),
    sa.Column("updated", sa.Integer, nullable=False),
    sa.Column("deleted", sa.Integer, nullable=False),
    sa.Column("conflicts", sa.Integer, nullable=False),
    sa.Column("failed", sa.Integer, nullable=False),
    sa.Index("deliveries_to_source", "table_name", "source", "at"),
    sqlite_autoincrement=True,
)

assigned_keys = sa.Table(
    "assigned_keys",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("assigned", sa.Text, nullable=False),
    sa.Column("is_committed", sa.Boolean, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
)

echoes = sa.Table(
    "echoes",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("kafka_partition", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("kafka_offset", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Double, nullable=False),
)
