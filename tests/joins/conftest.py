import pytest

from tests.support.parties import Parties
from tests.support.site import Site


@pytest.fixture
def erp(tmp_path):
    """With two customers, on real Hudi."""
    erp = Parties(Site(tmp_path / "project", on_disk=True)).seed()
    erp.declare()
    erp.ingest()
    return erp
