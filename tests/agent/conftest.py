import pytest

from tests.support.site import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project", on_disk=True)
