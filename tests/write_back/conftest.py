import inspect

import pytest

from coexist_platform.migration import gates
from tests.support.site import Site
from tests.support.two_databases import TwoDatabases


@pytest.fixture(autouse=True)
def _echoes_are_here_at_once(monkeypatch):
    monkeypatch.setattr(gates, "_ECHO_SECONDS", 0)


@pytest.fixture
def empty(tmp_path, request):
    """A command cannot see tables in memory."""
    return TwoDatabases(Site(tmp_path, on_disk="site.run(" in inspect.getsource(request.function)))


@pytest.fixture
def pair(empty):
    """Two customers and an order, made in the ERP and written to the CRM, which has `contact`."""
    empty.declare()
    empty.erp("INSERT INTO items VALUES (1, 'Kari', '11', 'NO'), (2, 'Ola', '22', 'SE')")
    empty.erp("INSERT INTO orders VALUES (1, 2, 'first')")
    empty.settle()
    empty.hand_over("contact")
    empty.counts.clear()
    return empty
