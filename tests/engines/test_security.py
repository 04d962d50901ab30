"""A broker behind TLS and SASL, and the real registry behind TLS and a password."""

import base64
import io
import json
import ssl
import subprocess

import fastavro
import httpx
import pytest
import trustme
from confluent_kafka import Producer

from coexist_platform.core.errors import Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import fetch
from coexist_platform.embedded.java import find_java, write_log_settings, write_properties
from coexist_platform.embedded.ports import accepts, free_port
from coexist_platform.embedded.server import Server
from tests.support.events import Topic
from tests.support.http import serving
from tests.support.msk import fronting
from tests.support.site import Site

PASSWORD = "s3cret-for-tests"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = trustme.CA()
    authority.file = str(tmp_path_factory.mktemp("tls") / "ca.pem")
    authority.cert_pem.write_to_path(authority.file)
    return authority


@pytest.fixture
def secure_broker(tmp_path, authority):
    server, port, inside, controller = Server(tmp_path, "broker", 0), *(free_port() for _ in "abc")
    certificate = authority.issue_cert("127.0.0.1")
    key = subprocess.run(
        ["openssl", "pkey"],
        input=certificate.private_key_pem.bytes(),
        capture_output=True,
        check=True,
    )
    login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    listeners = {"SASL_SSL": port, "PLAINTEXT": inside, "CONTROLLER": controller}
    protocols = {"SASL_SSL": "SASL_SSL", "PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": ",".join(f"{name}://127.0.0.1:{at}" for name, at in listeners.items()),
        "listener.security.protocol.map": ",".join(f"{a}:{b}" for a, b in protocols.items()),
        "log.dirs": "data",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "log.cleaner.dedupe.buffer.size": 2**21,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.stdout.decode(),
        "ssl.keystore.certificate.chain": certificate.cert_chain_pems[0].bytes().decode(),
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_register="{PASSWORD}";',
    }
    write_properties(server.folder / "settings", settings)
    logging = f"-Dlog4j2.configurationFile={write_log_settings(server.folder).name}"
    java = find_java().command("256m", logging, "-cp", f"{fetch('kafka', Reporter())}/*")
    formatting = ["kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", "settings"]
    subprocess.run(java + formatting, cwd=server.folder, check=True)
    server.start([*java, "kafka.Kafka", "settings"], port, lambda: accepts(port))
    yield f"127.0.0.1:{port}"
    server.stop()


def test_kafka_with_sasl_over_tls(site, servers, secure_broker, authority, topic):
    options = {"security.protocol": "SASL_SSL", "ssl.ca.location": authority.file}
    options |= {"sasl.mechanism": "PLAIN", "sasl.username": "register"}
    producer = Producer(options | {"bootstrap.servers": secure_broker, "sasl.password": PASSWORD})
    servers.produce([topic.insert(id=1, name="a")], producer)
    kafka = {
        "bootstrap_servers": secure_broker,
        "options": options | {"sasl.password": "${SECRET}"},
    }
    site.resources("erp", sources={"erp": {"kafka": kafka}})

    refused = site.run("ingest", expect=1, env={"SECRET": "wrong-password"})
    assert "Invalid username or password" in refused.stderr
    assert "wrong-password" not in refused.stderr
    done = site.run("ingest", env={"SECRET": PASSWORD})
    assert "1 inserted" in done.stdout


SOURCE = {"type": "record", "name": "Source", "fields": [{"name": "ts_ms", "type": "long"}]}
VALUE = {"type": "record", "name": "Value", "fields": [{"name": "id", "type": "int"}]}


def envelope(value):
    types = {"after": value, "source": SOURCE, "op": "string"}
    return {
        "type": "record",
        "name": "Envelope",
        "fields": [{"name": n, "type": t} for n, t in types.items()],
    }


def body(number):
    event = {"after": {"id": number}, "source": {"ts_ms": 1}, "op": "c"}
    fastavro.schemaless_writer(data := io.BytesIO(), envelope(VALUE), event)
    return data.getvalue()


@pytest.fixture
def registry(servers):
    with httpx.Client(
        base_url=servers.source.registry.url.partition("/apis")[0],
        headers={"Authorization": f"Bearer {servers.access['registry']['token']}"},
        trust_env=False,
    ) as client:
        yield client


@pytest.fixture
def schema_id(registry, name):
    """An envelope that refers to its row's schema."""
    subjects = "/apis/ccompat/v7/subjects"
    registry.post(
        f"{subjects}/{name}.row/versions", json={"schema": json.dumps(VALUE)}
    ).raise_for_status()
    references = [{"name": "Value", "subject": f"{name}.row", "version": 1}]
    schema = {"schema": json.dumps(envelope("Value")), "references": references}
    return registry.post(f"{subjects}/{name}/versions", json=schema).raise_for_status().json()["id"]


def test_a_registry_that_fails_or_refuses_us_makes_no_dead_letters(
    tmp_path, registry, schema_id, authority, topic
):
    site, outage = Site(tmp_path / "project").table(), []
    topic.append(None, b"\0" + schema_id.to_bytes(4) + body(1))
    topic.append(None, b"\0" + (10**6).to_bytes(4) + body(2))
    authorization = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    def guard(request):
        if outage or request.headers["Authorization"] != authorization:
            return 503 if outage else 401, b""
        answer = registry.get(request.path)
        return answer.status_code, answer.content

    authority.issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    with serving(guard, tls) as url:
        right = {
            "url": f"{url}/apis/ccompat/v7",
            "username": "me",
            "password": PASSWORD,
            "ca_file": authority.file,
        }

        def ingest(**changed):
            site.resources("erp", sources={"erp": {"registry": right | changed}})
            site.ingest(topic.records)

        for changed, cause in [
            ({"ca_file": None}, "certificate is not trusted"),
            ({"password": "wrong"}, "refuses the credentials"),
            ({"url": f"{url}/apis/ccompat/v0"}, "does not answer as a schema registry"),
            ({"url": f"https://127.0.0.1:{free_port()}"}, "does not answer"),
        ]:
            with pytest.raises(Outage, match=cause):
                ingest(**changed)
        outage.append(True)
        with pytest.raises(Outage, match="HTTP 503"):
            ingest()
        assert site.letters() == []
        outage.clear()
        ingest()
    assert site.values() == [(1,)]
    assert "nothing at /schemas/ids/1000000" in site.letters()[0].cause


@pytest.mark.usefixtures("schema_id")
def test_apicurios_global_ids_are_looked_up_as_such(tmp_path, servers, registry, name, topic):
    facts = registry.get(f"/apis/registry/v2/groups/default/artifacts/{name}/meta").json()
    for number, global_id in enumerate((facts["globalId"], 10**6)):
        topic.append(
            None, body(number), headers=[("apicurio.value.globalId", global_id.to_bytes(8))]
        )
    servers.attach(site := Site(tmp_path / "project").table())
    site.ingest(topic.records)
    assert (site.values(), len(site.letters())) == ([(0,)], 1)


def test_msks_iam_logs_in_with_awss_credentials(tmp_path, servers, authority, name, monkeypatch):
    topic, site = Topic(name=f"{name}.public.items"), Site(tmp_path / "project")
    servers.produce([topic.insert(id=1, name="a")])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(variable, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    with fronting(servers.kafka, tls, "AKIDEXAMPLE", "made-up") as (address, logins):
        kafka = {"bootstrap_servers": address, "options": {"ssl.ca.location": authority.file}}
        site.resources(
            "erp", sources={"erp": {"kafka": kafka | {"aws_iam": {"region": "eu-north-1"}}}}
        )
        site.table(topic=topic.name)

        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
        assert "No AWS credentials" in site.check("lag").message
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        assert ("Authentication failed" in site.check("lag").message, logins) == (True, [])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        site.catch_up()
    assert (site.values(), set(logins)) == ([(1, "a")], {"AKIDEXAMPLE"})
