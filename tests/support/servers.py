"""The real servers that tests share, and what tests do to them."""

import json
from contextlib import contextmanager
from functools import cached_property, partial

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.streaming import connector_access, resolve_source
from coexist_platform.io.http import request
from coexist_platform.project.settings import ConnectorSettings, SourceSettings
from coexist_platform.running.access import access_to
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import with_safe_defaults
from tests.support.site import eventually


class Servers:
    def __init__(self, stack):
        self.stack = stack
        stack.run_streaming()
        self.source = resolve_source(stack.project, "any")
        self.access = access_to(stack.project)
        self.kafka = self.access["kafka"]
        self.admin = AdminClient(self.kafka | {"log_level": 0})

    @cached_property
    def postgresql(self):
        database = PostgreSQL(self.stack.project)
        self.stack.run("postgresql", partial(database.start, Reporter()), database.stop)
        return database

    def attach(self, site, **more):
        source = {name: self.access[name] for name in ("registry", "connect")}
        source["kafka"] = self.source.kafka.model_dump()
        site.resources("erp", sources={"erp": source | more})

    def let_delete(self, site, group):
        options = self.source.kafka.options | {"group.id": group}
        self.attach(
            site, kafka=self.source.kafka.but(options=options, delete_records=True).model_dump()
        )

    def ask_connect(self, method, path, body=None):
        return request(self.source.connect, "Connect", f"/connectors{path}", method, body)

    def create_topic(self, name, partitions=1):
        def is_created():
            return not self.admin.create_topics([NewTopic(name, partitions)])[name].exception()

        eventually(is_created)
        eventually(lambda: self.admin.list_topics(name).topics[name].partitions)

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result()
        eventually(lambda: name not in self.admin.list_topics().topics)

    def produce(self, records, producer=None):
        producer = producer or Producer(self.kafka | {"enable.idempotence": True})
        for r in records:
            producer.produce(r.topic, r.value, r.key, r.partition, headers=list(r.headers))
        assert producer.flush(60) == 0

    def create_database(self, name):
        with self.postgresql.connect() as server:
            server.execute(f"CREATE DATABASE {name}")
        return self.postgresql.connect(name)

    def drop_idle_slots(self):
        """Each earlier test's connector has left one, and PostgreSQL has ten."""
        with self.postgresql.connect() as server:
            server.execute(
                "SELECT pg_drop_replication_slot(slot_name) "
                "FROM pg_replication_slots WHERE NOT active"
            )

    def postgresql_settings(self, name):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.port": str(self.postgresql.port),
            "database.user": "postgres",
            "database.password": self.postgresql.password,
            "database.dbname": name,
        }

    def postgresql_address(self, name):
        url = f"postgresql://postgres@127.0.0.1:{self.postgresql.port}/{name}"
        return {"url": url, "password": self.postgresql.password}

    @contextmanager
    def as_proposed(self, site, name, address, database):
        """Does all that `propose` says, and nothing else. Gives its tables."""
        tables, document = self.propose(site, name, address, database.execute)
        self.ask_connect("POST", "", document).raise_for_status()
        try:
            yield tables
        finally:
            self.ask_connect("DELETE", f"/{name}")

    def propose(self, site, name, address, execute):
        """Gives the approved tables, and the connector as Kafka Connect takes it."""
        connector = {"name": name, "settings": {"topic.prefix": name, "a.token": "hunter2"}}
        self.attach(site, connector=connector, database=address)
        told = json.loads(site.run("propose", "--watch", 0, "--json").stdout)
        if any(step["is_needed"] for step in told["sql"]):
            execute((site.root / "resources" / "erp.sql").read_text())
        site.run("approve", "--all", "--by", "Kari", "--yes")
        document = json.loads((site.root / "resources" / "erp.connector.json").read_text())
        assert document["config"]["database.password"] == "${env:ERP_PASSWORD}"
        assert "hunter2" not in str([told, document])
        document["config"] |= {"database.password": address.get("password", ""), "slot.name": name}
        document["config"] |= connector_access(SourceSettings())
        return {table["table"]: table for table in told["tables"]}, document

    def kill_connect(self):
        """It comes back without its connectors, but with the offsets that it had saved."""
        connect = Server.of(self.stack.project, "connect")
        connect.process().kill()
        eventually(lambda: connect.process() is None)
        self.stack.tend()

    @contextmanager
    def capturing(self, site, name, settings):
        """Runs Debezium on a database, with topics that start with `name`."""
        chosen = ConnectorSettings(settings={"database.hostname": "127.0.0.1", **settings})
        source = self.source.but(connector=chosen)
        connector = Connector.of(name, source)
        whole = connector_access(SourceSettings()) | with_safe_defaults(name, source)
        configure = partial(connector.configure, whole)
        configure()
        self.attach(site, connector={"name": name})
        try:
            yield configure
        finally:
            self.ask_connect("DELETE", f"/{name}")
