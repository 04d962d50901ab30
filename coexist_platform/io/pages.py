"""Renders the package's HTML templates, and turns a page into Markdown for Dagster."""

import json
import re
from datetime import datetime
from functools import cache
from typing import Any

from coexist_platform.core.units import count, format_moment, format_size


def moment(at: datetime | None) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC" if at else "not yet"


def render(template: str, **values: object) -> str:
    """`template` is a path within the package."""
    page: str = _environment().get_template(template).render(values)
    return page


def markdown_of(page: str) -> str:
    """The page's `main`. What was text stays text."""
    from bs4 import BeautifulSoup
    from bs4.filter import SoupStrainer
    from markdownify import MarkdownConverter

    main = BeautifulSoup(page, "html.parser", parse_only=SoupStrainer("main"))
    converter = MarkdownConverter(heading_style="atx", escape_misc=True)
    return str(converter.convert_soup(main)).strip()


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def prose(message: str) -> str:
    """Messages put names in backticks."""
    from markupsafe import Markup, escape

    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("coexist_platform", "."),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": count,
        "minute": format_moment,
        "moment": moment,
        "plain": _plain,
        "prose": prose,
        "size": format_size,
    }
    return environment
