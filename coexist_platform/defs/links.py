"""The addresses of the pages that `coexist up` serves beside Dagster's own."""

import os
from collections.abc import Mapping
from types import MappingProxyType

from coexist_platform.embedded.ui_guard import TOKEN_VARIABLE

ROOT = "/register"
OVERVIEW, REPORT, RECEIPTS = (f"{ROOT}/{page}" for page in ("overview", "report", "erasures"))


class Links:
    """For a page's template."""

    menu = MappingProxyType(
        {"Overview": OVERVIEW, "The three numbers": REPORT, "Dagster": "/assets"}
    )

    @staticmethod
    def receipt(erasure: int) -> str:
        return f"{RECEIPTS}/{erasure}"

    @staticmethod
    def checks(table: str) -> str:
        return f"/assets/{table}?view=checks"


def linked(pages: Mapping[str, str]) -> Mapping[str, str]:
    """None under a Dagster of the user's own, which does not serve them."""
    return pages if TOKEN_VARIABLE in os.environ else {}
