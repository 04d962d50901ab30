"""Dagster renders descriptions as Markdown, in which a user's text has to stay text."""

from functools import lru_cache

from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.io.pages import markdown_of, prose


@lru_cache(maxsize=4096)
def as_markdown(message: str) -> str:
    return markdown_of(f"<main>{prose(for_the_ui(message))}</main>")
