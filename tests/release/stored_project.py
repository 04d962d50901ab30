"""A small project as each release has stored it. Run this to keep one for a new release."""

import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import extract
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.project.loader import load_project
from tests.support.people import People
from tests.support.replica import listed
from tests.support.site import Site
from tests.support.systems import Systems

FOLDER = Path(__file__).parent / "projects"
RELEASES = sorted(path.name.removesuffix(".tar.gz") for path in FOLDER.glob("*.tar.gz"))
_KEPT_FOR_GOOD = {"retention": "36500d", "erasure_deadline": "40000d"}


def unpacked(release, folder, spark=None):
    site = Site(folder / "project", spark)
    with tarfile.open(FOLDER / f"{release}.tar.gz") as archive:
        extract(archive, site.root)
    return site


def _write(site):
    people = People(site, ("customers", "orders"), **_KEPT_FOR_GOOD)
    with site.reader("customers").changes(consumer="report") as changes:
        listed(changes)
    people.customers.update(id=8, name="Åtte", place="c")
    people.orders.damage(people.orders.insert(id=99, customer_id=8)), people.ingest()
    site.ctx.ledger.dead_letters.close([1], "discarded")
    site.erase(7, now=True)
    systems = Systems(site, engines=["delta"], **_KEPT_FOR_GOOD)
    for system in systems.all:
        system.insert(1, "Ås", "11", "NO")
    systems.ingest(), systems.hand_over("contact")
    systems.crm.update(1, telephone="22"), systems.erp.update(1, phone="33")
    systems.erp.topic.damage(systems.erp.insert(2, "Bø", "44", "NO")), systems.ingest()


def _anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        host = load_project(Site(Path(temporary, "host")).root)
        with SparkAccess(host, Reporter()) as access:
            _write(made := Site(Path(temporary, "project"), access))
        (made.root / "resources" / "spark.yaml").unlink()
        FOLDER.mkdir(exist_ok=True)
        with tarfile.open(FOLDER / f"{version('coexist-platform')}.tar.gz", "x:gz") as kept:
            kept.add(made.root, ".", filter=_anonymous)
