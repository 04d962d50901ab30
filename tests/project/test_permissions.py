"""Who may read local files, and what happens when one cannot be removed."""

import grp
import os
import stat

import pytest

from coexist_platform import CoexistError, UsageError
from coexist_platform.embedded.credentials import credentials_of
from coexist_platform.io.locations import remove_tree


def may_read(path, top, *, group):
    """By the permissions of the file and of each folder on the way, for a user who owns none."""

    def allows(part, bit):
        facts = part.stat()
        return facts.st_mode & (bit << 3 if facts.st_gid == group else bit)

    folders = [folder for folder in path.parents if folder.is_relative_to(top)]
    return allows(path, stat.S_IROTH) and all(allows(f, stat.S_IXOTH) for f in folders)


def readable(site, group=None):
    top = site.root.parent
    files = (
        p for p in top.rglob("*") if p.is_file() and p.parent.name not in ("assets", "resources")
    )
    return {
        p.parent.parent.name for p in files if may_read(p, top, group=group) and p.stat().st_size
    }


@pytest.fixture
def site(site, topic):
    site.root.parent.chmod(0o755)
    site.table(personal_data={"subject": "customer", "by": "id"})
    return site


def use(site, topic):
    site.ingest([topic.insert(id=len(topic.records))]), site.erase(99, anyway=True)
    credentials_of(site.ctx.project)


def test_by_default_nobody_else_can_read_anything_even_what_an_earlier_release_left_open(
    site, topic
):
    use(site, topic)
    assert readable(site, os.getegid()) == set()
    for folder in filter(lambda path: path.is_dir(), site.root.rglob("*")):
        folder.chmod(0o755)
    assert "journal" in readable(site)
    site.run("status")
    assert readable(site, os.getegid()) == set()


def test_tables_outside_the_project_are_closed_too(site, topic):
    site.resources("storage", storage={"path": "../tables"}), use(site, topic)
    [owner] = [p for p in (site.root.parent / "tables").rglob("*.json") if p.name == "owner.json"]
    owner.unlink()
    assert readable(site, os.getegid()) == set()


def test_a_group_can_be_given_the_tables_and_nothing_else(site, topic):
    use(site, topic)
    site.resources("storage", storage={"group": grp.getgrgid(os.getegid()).gr_name})
    use(site, topic)
    state = site.root / ".coexist"
    shared = {
        path.relative_to(state).parts[0]
        for path in state.rglob("*")
        if path.is_file() and path.stat().st_size and may_read(path, state, group=os.getegid())
    }
    assert (shared, readable(site)) == ({"journal", "work", "owner.json"}, set())


def test_an_unknown_group_is_refused(site):
    site.resources("storage", storage={"group": "no-such-group"})
    with pytest.raises(UsageError, match="no group `no-such-group`"):
        site.letters()


def test_a_folder_that_cannot_be_removed_fails_with_its_path(tmp_path, monkeypatch):
    def refuse(*_, **__):  # Root may remove anything, so permissions cannot show it.
        raise PermissionError(13, "Permission denied")

    (folder := tmp_path / "spill").mkdir(), (folder / "rows").touch()
    remove_tree(tmp_path / "absent")
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse)
        with pytest.raises(CoexistError, match=r"spill/rows: It cannot be removed \(Permission"):
            remove_tree(folder)
