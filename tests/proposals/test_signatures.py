"""With assets/signers, a decision counts only under a listed key."""

import json
import os
import shutil
import subprocess
from datetime import timedelta

import pytest

from coexist_platform.agent.drafting import Drafting
from coexist_platform.agent.session import Session
from coexist_platform.core.errors import UsageError
from coexist_platform.core.signature import signed
from coexist_platform.erasure import operations
from coexist_platform.io import ssh
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.retirement import retire
from coexist_platform.project.approval_record import Seal, digest_of_lines
from coexist_platform.project.approvals_file import (
    PINNED_FILE,
    AwaitsSecondSigner,
    authorise,
    read_approvals,
)
from coexist_platform.project.loader import load_alerts_only, load_project
from coexist_platform.project.record_audit import audit_record
from coexist_platform.project.settings import Settings
from coexist_platform.project.signed_resources import signed_parts
from coexist_platform.repair.drop import drop
from tests.support.events import Topic
from tests.support.signing import Person, list_signers
from tests.support.site import Site, eventually
from tests.support.systems import Systems


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return [Person(folder, name) for name in ("Kari Nordmann", "Ola Nordmann", "Stranger")]


@pytest.fixture
def site(tmp_path, people):
    """`items` was kept 7d unsigned, and then 5d and 3d under Kari's signature."""
    site = Site(tmp_path / "project").table()
    list_signers(site, *people[:2]), people[0].approve(site)
    for days in (5, 3):
        people[0].approve(site.table(retention=f"{days}d", approved=False))
    return site


def record(site):
    return (site.root / "assets" / "approvals.jsonl").read_text().splitlines()


def rewrite(site, lines):
    (site.root / "assets" / "approvals.jsonl").write_text("".join(f"{line}\n" for line in lines))


def kept_days(site):
    return site.spec().retention.days


def resealed(site, line, person, by):
    """A seal that is right in everything, but perhaps whose key it has."""
    last = read_approvals(site.root).seals[-1]
    seal = last.but(
        by=by, previous=last.id, digest=digest_of_lines([line]), key=ssh.fingerprint(person.key)
    )
    return seal.but(signature=ssh.sign(person.key, seal.message)).model_dump_json()


def from_another_project(site, people):
    other = Site(site.root.with_name("other")).table()
    list_signers(other, *people[:2]), people[0].approve(other)
    people[0].approve(other.table(retention="5d", approved=False))
    return record(other)


TAMPERINGS = {
    "an unsigned line": lambda r, *_: [*r, r[3]],
    "a stranger's key": lambda r, site, people: [
        *r,
        r[3],
        resealed(site, r[3], people[2], people[0].name),
    ],
    "another signer's key": lambda r, site, people: [
        *r,
        r[3],
        resealed(site, r[3], people[1], people[0].name),
    ],
    "a seal over another's name": lambda r, site, people: [
        *r,
        r[3],
        resealed(site, r[3], people[1], people[1].name),
    ],
    "a replay": lambda r, *_: [*r, *r[3:5]],
    "a replay from another project": lambda r, *more: [*r, *from_another_project(*more)[-2:]],
    "a reordering": lambda r, *_: [*r[:3], *r[5:], *r[3:5]],
    "a removed seal": lambda r, *_: r[:-1],
    "a removed approval": lambda r, *_: [*r[:5], r[6]],
    "a removed step": lambda r, *_: [*r[:3], *r[5:]],
    "an edited reason": lambda r, *_: [*r[:5], r[5].replace('"reason": ""', '"reason": "x"'), r[6]],
    "an edited line from before the signers": lambda r, *_: [r[0].replace("Kari", "Per"), *r[1:]],
}
WHOLE_IN_THEMSELVES = {
    "a truncation": lambda r, *_: r[:-2],
    "another project's record": lambda r, *more: from_another_project(*more),
}


@pytest.mark.parametrize("tampering", TAMPERINGS | WHOLE_IN_THEMSELVES)
def test_a_record_that_is_tampered_with_is_refused(site, people, tampering, tmp_path):
    (earlier := tmp_path / "earlier.jsonl").write_text("\n".join(sound := record(site)))
    assert audit_record(site.root, earlier).faults == []
    rewrite(site, (TAMPERINGS | WHOLE_IN_THEMSELVES)[tampering](sound, site, people))
    site.table(retention="5d", approved=False)
    assert kept_days(site) == 3
    assert "approvals.jsonl" in site.check("approved").message
    with pytest.raises(UsageError, match="Restore it from git"):
        people[0].approve(site)

    shutil.rmtree(site.root / ".coexist")
    assert audit_record(site.root, earlier).faults
    if tampering in TAMPERINGS:
        assert audit_record(site.root).faults
        with pytest.raises(UsageError, match="No valid signature covers this line"):
            load_project(site.root)


def test_the_forger_of_these_tests_can_make_a_seal_that_counts(site, people):
    lines = record(site)
    rewrite(site, [*lines, lines[3], resealed(site, lines[3], people[0], people[0].name)])
    assert (kept_days(site), isinstance(read_approvals(site.root).seals[-1], Seal)) == (5, True)


def test_a_record_without_its_seals_counts_for_nothing(site):
    rewrite(site, [line for line in record(site) if '"format": 1' in line])
    assert kept_days(site) == 3
    (site.root / PINNED_FILE).unlink()
    with pytest.raises(UsageError, match="no signature for it, so no decision counts"):
        load_project(site.root)


def test_a_record_with_other_line_endings_is_the_same(site):
    for name in ("approvals.jsonl", "signers"):
        path = site.root / "assets" / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert (audit_record(site.root).faults, site.check("approved").passed) == ([], True)


def test_editing_or_removing_the_signers_grants_nothing(site, people):
    kari, _, stranger = people
    site.table(retention="1d", approved=False)
    list_signers(site, kari, stranger)
    with pytest.raises(UsageError, match="it does not list the key"):
        stranger.approve(site)
    (site.root / "assets" / "signers").unlink()
    with pytest.raises(UsageError, match="it does not list the key"):
        stranger.approve(site)
    assert kept_days(site) == 3
    assert "last signed applies" in site.check("approved").message


def test_a_retired_key_signs_no_more_and_what_it_signed_stands(site, people):
    kari, ola, _ = people
    list_signers(site, ola), ola.approve(site)
    shutil.rmtree(site.root / ".coexist")
    assert (kept_days(site), audit_record(site.root).faults) == (3, [])
    with pytest.raises(UsageError, match="it does not list the key"):
        kari.approve(site.table(retention="1d", approved=False))


def test_a_key_that_has_expired_cannot_sign_in_the_past(site, people):
    kari, ola, _ = people
    expired = kari.line.replace(" ssh-", ' valid-before="20200101" ssh-')
    (site.root / "assets" / "signers").write_text(expired + ola.line), ola.approve(site)
    long_ago = kari.signing().but(at=kari.signing().at - timedelta(days=9000))
    with pytest.raises(UsageError, match="it does not list the key"):
        drop(site.ctx, "items", long_ago)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Nobody\n", "too few people"),
        ('"Kari Nordmann" namespaces="git" {key}\n', "too few people"),
        ("Kari Nordmann {key}\n", "It is no signer"),
        ('"Kari Nordmann" ssh-ed25519 AAAAcut\n', "Its key is damaged"),
        ('"Kari Nordmann" {key}\n# two signers: handovr\n', "Did you mean `handover`"),
        ('"Kari Nordmann" {key}\n"Her alias" {key}\n# two signers: drop\n', "too few people"),
    ],
)
def test_a_list_that_would_lock_everybody_out_is_refused(site, people, text, cause):
    (site.root / "assets" / "signers").write_text(text.format(key=ssh.public_key(people[0].key)))
    with pytest.raises(UsageError, match=cause):
        people[0].approve(site)


def test_two_signers_are_two_people_who_sign_the_same(site, people):
    kari, ola, _ = people
    list_signers(site, kari, ola, two="approve"), kari.approve(site)
    kari.approve(site.table(retention="1d", approved=False)), kari.approve(site)
    ola.approve(site.table(retention="2d", approved=False))
    assert kept_days(site) == 3
    kari.approve(site)
    assert "signed by Ola Nordmann and Kari Nordmann" in site.check("approved").message
    assert kept_days(site) == 2
    list_signers(site, kari, ola), kari.approve(site)
    assert read_approvals(site.root).signers.two_signers == ["approve"]


@pytest.mark.parametrize("kind", ["handover", "retire", "drop", "lift", "attest"])
def test_each_grave_decision_takes_its_signatures(tmp_path, people, kind):
    site, (kari, ola, stranger) = Site(tmp_path, on_disk=True), people
    systems = Systems(site, personal_data={"subject": "customer", "by": ["id"]})
    systems.erp.insert(1, "Kari", "11", "NO"), systems.ingest()
    copies = list(site.erase(1).receipts[0].copies) if kind in ("lift", "attest") else []
    list_signers(site, kari, ola, two=kind), kari.approve(site)
    decide = {
        "handover": lambda by: hand_over(systems.ctx, "contact", "crm", by, force=True),
        "retire": lambda by: retire(systems.ctx, "crm", by, force=True),
        "drop": lambda by: drop(site.ctx, "items", by),
        "lift": lambda by: operations.lift(site.ctx, 1, by),
        "attest": lambda by: operations.attest(site.ctx, [1], copies[:1], by),
    }[kind]

    def state():
        ctx = site.ctx
        with ctx.ledger.database.transaction() as connection:
            decided = connection.exec_driver_sql("SELECT count(*) FROM decisions").scalar()
        return (
            decided,
            list(ctx.project.tables),
            [e.receipt.number for e in ctx.ledger.erasures.all()],
        )

    before = state()
    with pytest.raises(UsageError, match="takes a person's SSH signature"):
        decide(signed(kari.name, "From a job"))
    with pytest.raises(UsageError, match="does not list the key"):
        decide(signed(kari.name, "A test", stranger.key))
    with pytest.raises(AwaitsSecondSigner):
        decide(kari.signing("A test"))
    assert state() == before
    decide(ola.signing("A test"))
    assert state() != before
    assert audit_record(site.root).faults == []


def test_resources_run_as_signed_and_their_secrets_stay_out_of_the_record(site, people):
    def describe(host, password="hunter2", **more):
        kafka = {
            "bootstrap_servers": host,
            "options": {"sasl.password": password, "odd": "private"},
        }
        database = {"url": "postgresql://reader@erp/erp", "password": password}
        site.resources("erp", sources={"erp": {"kafka": kafka, "database": database}}, **more)

    def in_force():
        source = site.ctx.project.source("erp")
        return source.kafka.bootstrap_servers, source.database.plain_password

    describe("ours:9092"), people[0].approve(site)
    describe("ours:9092", "rotated", sql={"memory": "1GB"})
    assert (in_force(), site.check("approved").passed) == (("ours:9092", "rotated"), True)
    describe("theirs:9092", "rotated", storage={"path": "../elsewhere"})
    assert (in_force(), site.ctx.project.settings.storage.path) == (
        ("ours:9092", "rotated"),
        ".coexist",
    )
    assert "resources/: An edit waits" in site.check("approved").message
    shutil.rmtree(site.root / ".coexist")
    with pytest.raises(UsageError, match="differs from what was signed, so nothing runs"):
        load_project(site.root)
    people[0].approve(site)
    assert in_force()[0] == "theirs:9092"
    assert "theirs:9092" in (text := "".join(record(site)))
    assert [secret for secret in ("hunter2", "rotated", "private") if secret in text] == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        tuple(
            {"catalog": {"properties": {"type": "rest", "uri": uri}}}
            for uri in ("https://good/api", "https://other:443#@good/api")
        ),
        tuple(
            {"alerts": {"secretariat": {"email": {"host": host, "from": "a@b", "to": "c@d"}}}}
            for host in ("good", "other")
        ),
        tuple(
            {
                "sources": {
                    "erp": {"kafka": {"bootstrap_servers": "k", "options": {"ssl.ca.pem": pem}}}
                }
            }
            for pem in "ab"
        ),
        tuple(
            {
                "sources": {
                    "erp": {
                        "connector": {"settings": {"database.url": f"jdbc:x:scott/tiger@{host}"}}
                    }
                }
            }
            for host in "ab"
        ),
    ],
)
def test_each_way_to_send_data_elsewhere_is_a_change(before, after):
    old, new = (
        signed_parts(Settings.model_validate(one), has_signers=True) for one in (before, after)
    )
    assert old != new
    assert "tiger" not in str(new)


def test_an_unsigned_edit_stops_no_table_and_gets_no_alert(site, people):
    site.resources(
        "erp", sources={"erp": {}}, alerts={"ours": {"webhook": "https://example.com/a"}}
    )
    people[0].approve(site)
    site.resources(
        "erp",
        sources={"crm": {}},
        alerts={
            "ours": {"webhook": "https://example.com/a"},
            "theirs": {"webhook": "https://example.com/b"},
        },
    )
    assert (kept_days(site), list(load_alerts_only(site.root).settings.alerts)) == (3, ["ours"])


def test_a_second_signer_signs_the_same_draft_in_time(site, people):
    kari, ola, _ = people
    list_signers(site, kari, ola, two="approve, drop"), kari.approve(site)
    tools, text = (
        Drafting(Session(site.root, "planner")),
        (site.root / "assets" / "items.yaml").read_text(),
    )
    for person, lag in ((kari, "1h"), (ola, "9h")):
        tools.draft_table_file("items", json.dumps(json.loads(text) | {"max_lag": lag}), "A test")
        person.approve(site)
    assert site.spec().max_lag == timedelta(minutes=15)

    then = kari.signing().at
    with pytest.raises(AwaitsSecondSigner):
        drop(site.ctx, "items", kari.signing())
    authorise(site.root, kari.signing().but(at=then + timedelta(days=8)), "lift", "1")
    with pytest.raises(AwaitsSecondSigner):
        drop(site.ctx, "items", ola.signing().but(at=then))


def test_from_init_to_an_audit_with_a_key_in_ssh_agent(tmp_path, people):
    kari, site, socket = people[0], Site(tmp_path / "project"), tmp_path / "agent"
    env = {"SSH_AUTH_SOCK": str(socket), "HOME": str(tmp_path)}
    site.table()
    assert "unsigned" in site.run("approvals").stdout
    assert "It is not signed" in site.run("approvals", "--verify", expect=1).stderr
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(socket.exists)
            subprocess.run(["ssh-add", "-q", kari.key], env=os.environ | env, check=True)
            assert (
                "vouch for the 1 approval"
                in site.run("init", "--signer", kari.name, env=env, expect=2).stdout
            )
            site.run("init", "--signer", kari.name, "--yes", env=env)
            site.table(retention="2d", approved=False)
            site.run("approve", "items", "--by", kari.name, "--yes", env=env)
        finally:
            agent.terminate()
    site.table(retention="1d", approved=False)
    said = site.run("approve", "items", "--by", kari.name, "--yes", env=env, expect=2).stderr
    assert "It lists no key for Kari Nordmann that is in ~/.ssh or in ssh-agent." in said
    listed = json.loads(site.run("approvals", "items", "--json").stdout)
    assert [one["signers"] for one in listed] == [[], [kari.name]]
    assert "2 signatures verified, by Kari Nordmann." in site.run("approvals", "--verify").stdout


def test_an_outsider_verifies_a_receipt_with_the_public_key(tmp_path):
    site = Site(tmp_path / "project", on_disk=True).table(
        personal_data={"subject": "customer", "by": ["id"]}
    )
    site.ingest([Topic({"id": "int32"}).send("c", after={"id": 1})]), site.erase(1)
    (key := tmp_path / "key.pem").write_text(site.run("erasures", "key").stdout)
    (
        site.root / ".coexist" / "receipts" / "erasure-1.json.sig"
    ).unlink()  # As from an earlier release.
    site.erasing(operations.verify, ())
    receipt = shutil.move(site.root / ".coexist" / "receipts", tmp_path / "sent") / "erasure-1.json"
    shutil.rmtree(site.root / ".coexist")
    openssl = ["openssl", "pkeyutl", "-verify", "-pubin", "-inkey", key, "-rawin", "-in", receipt]
    for code in (0, 1):
        site.run("erasures", "verify-receipt", receipt, "--key", key, expect=code)
        done = subprocess.run([*openssl, "-sigfile", f"{receipt}.sig"], capture_output=True)
        assert done.returncode == code
        receipt.write_text(receipt.read_text().replace("Kari", "Per"))
