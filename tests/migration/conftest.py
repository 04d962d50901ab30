import pytest

from tests.support.systems import Systems


@pytest.fixture
def site(empty_site):
    return empty_site


@pytest.fixture
def systems(site):
    """Both have customer 1, and the ERP owns everything."""
    systems = Systems(site)
    for system in systems.all:
        system.insert(1, "Ås", "11", "NO")
    systems.ingest()
    return systems
