import pytest

from tests.support.people import People


@pytest.fixture
def site(empty_site):
    return empty_site


@pytest.fixture
def people(site):
    return People(site)
