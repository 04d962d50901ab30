import json

import pytest

from coexist_platform import CoexistError
from coexist_platform.io.settings import HttpSettings
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import database_of
from tests.support.http import serving

POSTGRESQL = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "database.hostname": "erp.example.com",
    "database.user": "reader@company",
    "database.dbname": "erp",
}


@pytest.mark.parametrize(
    "name", ["database.password", "bearer.auth.token", "basic.auth.user.info", "ssl.keystore.key"]
)
def test_a_refusal_does_not_repeat_a_secret(name):
    def refuse(request):
        given = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        return 400, json.dumps({"message": f"Invalid value {given[name]} for {name}"}).encode()

    with serving(refuse) as url, pytest.raises(CoexistError, match=rf"value \*\*\* for {name}"):
        Connector(HttpSettings(url=url), "erp").configure({name: "Tr0ub4dor"})


@pytest.mark.parametrize("lacking", ["database.hostname", "database.user", "connector.class"])
def test_a_connector_names_its_database_only_if_it_is_complete(lacking):
    assert database_of(POSTGRESQL).url == "postgresql://reader%40company@erp.example.com:5432/erp"
    assert database_of({n: value for n, value in POSTGRESQL.items() if n != lacking}) is None
