import pytest

from tests.support.dagster import deployed


@pytest.fixture
def dagster(disk_site, tmp_path):
    with deployed(disk_site, tmp_path / "dagster") as deployment:
        yield deployment
