"""Each page's links lead somewhere, its commands parse, and its files load.

tests/engines/test_manual.py runs the tutorial, the restore and the Python.
"""

import re
import shlex

import pytest
import typer

from coexist_platform import RegisterComponent
from coexist_platform.cli.main import app
from coexist_platform.monitoring.checks.catalog import CHECKS
from coexist_platform.project.settings import Settings, SourceSettings
from coexist_platform.project.yaml_file import YamlFile
from tests.support.manual import PAGES, ROOT, blocks

COEXIST = typer.main.get_command(app)


def broken_links(page, text):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = ((ROOT / page).parent / target).resolve() if target else ROOT / page
        headings = re.findall(r"^#+ (.*)", PAGES.get(str(path.relative_to(ROOT)), ""), re.MULTILINE)
        anchors = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
        if not path.exists() or (anchor and anchor not in anchors):
            yield f"{target}#{anchor}"


def wrong_commands(text):
    lines = re.findall(r"^(?:\$ )?coexist (?!\|)(.*)", text, re.MULTILINE)
    for line in lines + re.findall(r"`coexist\s+([^`]+)`", text):
        command, words = COEXIST, shlex.split(line, comments=True)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        is_unknown = hasattr(command, "commands") and words and words[0][0].isalpha()
        if is_unknown or set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) - flags:
            yield line


@pytest.mark.parametrize("page", PAGES)
def test_its_links_and_commands(page):
    assert [*broken_links(page, PAGES[page]), *wrong_commands(PAGES[page])] == []


def test_a_wrong_link_or_command_is_seen():
    assert len(list(broken_links("README.md", "[a](docs/no.md) [b](docs/how-to/past.md#no)"))) == 2
    assert (
        len(list(wrong_commands("`coexist shw` `coexist show --al` `coexist erasures lst`"))) == 3
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_its_files_load(page, empty_site, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)}", PAGES[page]):
        monkeypatch.setenv(variable, "https://example.com/a-secret-that-is-long-enough")
    path = empty_site.root / "example.yaml"
    for example in (e for block in blocks(page, "yaml") for e in re.split(r"\n\n(?=# )", block)):
        path.write_text(example)
        document = (file := YamlFile.read(path, page)).document
        if "attributes" in document:
            RegisterComponent.get_model_cls().model_validate(document["attributes"])
        elif document.keys() <= SourceSettings.model_fields.keys():
            file.validate(SourceSettings)
        elif document.keys() <= Settings.model_fields.keys() and "topic" not in example:
            file.validate(Settings)
        else:
            least = {"key": "[id]", "sources": "{erp: {topic: t}}"}
            rest = "".join(
                f"\n{key}: {value}" for key, value in least.items() if key not in document
            )
            (empty_site.root / "assets" / "items.yaml").write_text(example + rest)
            error = empty_site.ctx.project.broken.get("items")
            # An example may lean on a table that another one describes.
            assert error is None or re.search("`through`|is joined from", error.cause)


def test_every_command_check_and_page_is_listed():
    assert [
        name
        for name in COEXIST.commands
        if not re.search(rf"`{name}\b", PAGES["docs/reference/commands.md"])
    ] == []
    assert [
        name for name in CHECKS if f"| `{name}` |" not in PAGES["docs/reference/checks.md"]
    ] == []
    assert [page for page in PAGES if f"({page}" not in PAGES["README.md"]] == ["README.md"]
