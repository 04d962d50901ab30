import pytest

from tests.support.people import People
from tests.support.site import Site
from tests.support.tables import Tables


@pytest.fixture
def site(empty_site):
    return empty_site


@pytest.fixture
def people(site):
    return People(site)


@pytest.fixture
def tables(tmp_path):
    return Tables(Site(tmp_path / "on disk", on_disk=True))
