"""What receipts say, and that an edit shows."""

import json
import sqlite3
from contextlib import closing

import pytest

from coexist_platform import CoexistError, UsageError
from coexist_platform.core.signature import signed
from coexist_platform.erasure.ids import given_ids
from coexist_platform.erasure.operations import attest, erase, verify
from coexist_platform.erasure.receipts import receipt_path
from tests.support.replica import Replica


def test_gone_everywhere_takes_every_copy_and_no_hold(site, people):
    Replica().follow(site.reader("customers"), "report")
    site.erase(7, 8)
    statuses = {name: copy.status for name, copy in site.receipt(2).copies.items()}
    assert statuses == {"object_versions": "verified"} | dict.fromkeys(
        [
            *(f"kafka:erp.public.{n}" for n in people.names),
            "source:erp",
            "backups",
            "consumer:report",
        ],
        "outstanding",
    )
    *others, last = (name for name in statuses if name != "object_versions")
    site.erasing(attest, [1, 2], others, signed("Ola"))
    assert (site.receipt(2).state, site.receipt(2).gone_everywhere_at) == ("gone", None)
    site.erasing(attest, [1, 2], [last], signed("Ola"))
    site.erasing(verify)
    held, done = site.receipt(1), site.receipt(2)
    assert (held.state, done.state, done.copies["backups"].attested.by) == (
        "gone",
        "complete",
        "Ola",
    )
    assert done.requested.at < done.hidden_at < done.gone_from_register_at < done.gone_everywhere_at
    with pytest.raises(UsageError, match="Did you mean `backups`"):
        site.erasing(attest, [1], ["backup"], signed("Ola"))


def test_a_name_stays_text_on_the_page(site, people):
    ctx = site.ctx
    erase(ctx, "customer", given_ids(ctx.project, "customer", [7]), signed("<script>x</script>"))
    page = receipt_path(ctx.project, 1, ".html").read_text()
    assert ("<script>" in page, "&lt;script&gt;" in page) == (False, True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            "UPDATE receipts SET document = replace(document, 'Kari', 'Ola') WHERE number = 2",
            "edited",
        ),
        ("UPDATE receipts SET document = '[]' WHERE number = 1", "edited"),
        ("DELETE FROM receipts WHERE number = 2", "does not follow"),
        ("DELETE FROM receipts WHERE number = (SELECT max(number) FROM receipts)", "are missing"),
        ("UPDATE erasures SET receipt = 1", "are missing"),
    ],
)
def test_an_edit_of_the_chain_shows(site, people, edit, message):
    site.erase(7), site.erasing(verify)
    with closing(sqlite3.connect(site.ctx.ledger.database.place)) as ledger, ledger:
        ledger.execute(edit)
    with pytest.raises(CoexistError, match=message):
        site.erasing(verify)


def test_an_edit_of_the_file_shows_and_a_missing_one_is_written_again(site, people):
    site.erase(7)
    path = receipt_path(site.ctx.project, 1)
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved | {"state": "complete"}))
    with pytest.raises(CoexistError, match=r"erasure-1\.json: This is no receipt in the chain"):
        site.erasing(verify)
    path.unlink(), site.erasing(verify)
    assert json.loads(path.read_text()) == saved


def test_a_search_that_shows_nothing_new_adds_no_receipt(site, people):
    site.erase(7)
    chain = site.ctx.ledger.erasures.chain()
    site.erasing(verify)
    assert site.ctx.ledger.erasures.chain() == chain
