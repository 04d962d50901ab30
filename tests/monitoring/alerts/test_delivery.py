"""Alerts, sent to servers on loopback."""

import json

import pytest

from coexist_platform.ledger.alerts import CheckState
from coexist_platform.monitoring.alerts.delivery import deliver
from tests.support.http import webhook
from tests.support.mail import mail_server


@pytest.fixture
def after(site, pass_time):
    """Records these results, lets time pass, and delivers what is due."""

    def record_and_deliver(seconds, *results):
        ctx = site.ctx
        deliver(ctx.project, ctx.ledger)
        ctx.ledger.alerts.record_checks(results)
        pass_time(seconds)
        return deliver(ctx.project, ctx.ledger)

    return record_and_deliver


@pytest.fixture
def messages(site):
    with webhook() as (url, accepted):
        site.resources("alerts", alerts={"team": {"webhook": url}})
        yield accepted


def lag(passed, table="items", message="It is behind."):
    return CheckState(table, "lag", passed, message)


def test_each_change_is_told_once(after, messages):
    for passed in (True, True, False, False, False, True, True):
        after(61, lag(passed))
    assert [message["text"] for message in messages] == [
        "project: 1 check failed\nFailed: items lag. It is behind.",
        "project: 1 check recovered\nRecovered: items lag.",
    ]


def test_one_cause_in_many_tables_is_one_short_message(after, messages):
    for number in range(200):
        after(0.1, lag(False, f"t{number}"))
    after(6)
    [message] = messages
    assert (len(message["alerts"]), message["text"].count("\n")) == (200, 1)
    assert "t7 lag and 192 more" in message["text"]


def test_a_failure_too_brief_to_be_sent_alone_is_still_told(after, messages):
    after(6, lag(False), lag(True))
    assert "Recovered: items lag (2 changes)." in messages[0]["text"]


def test_a_flapping_check_is_no_flood_and_delays_no_other(after, messages):
    for minute in range(50):
        after(61, lag(minute % 2 == 1))
    assert len(messages) == 4
    after(6, lag(False, "other"))
    assert "Failed: other lag" in messages[4]["text"]
    assert "items lag (46 changes)" in messages[4]["text"]
    after(61, lag(False))
    after(3600)
    assert "Failed: items lag" in messages[5]["text"]


def test_a_failed_delivery_is_retried_and_holds_up_no_other_channel(site, after):
    with webhook([500, 429]) as (flaky, late), webhook() as (sound, prompt):
        site.resources("alerts", alerts={"flaky": {"webhook": flaky}, "sound": {"webhook": sound}})
        assert "HTTP 500" in after(6, lag(False))["flaky"]
        listed = site.run("alerts").stdout
        assert "flaky: 1 waiting" in listed
        assert "secret-token" not in listed
        assert "HTTP 429" in after(10)["flaky"]
        assert "HTTP 429" in after(11)["flaky"]
        after(21), after(900)
    assert len(late) == 1
    assert late == prompt


def test_slack_and_teams_get_their_own_shapes_with_text_kept_as_text(site, after):
    with webhook() as (slack, to_slack), webhook() as (teams, to_teams):
        site.resources("alerts", alerts={"a": {"slack": slack}, "b": {"teams": teams}})
        after(6, lag(False, message="<!channel> [a](b) & `c`"))
    assert to_slack[0]["text"].endswith("&lt;!channel&gt; [a](b) &amp; `c`")
    [attachment] = to_teams[0]["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["body"][1]["inlines"] == [
        {"type": "TextRun", "text": "Failed: items lag. <!channel> [a](b) & `c`"}
    ]


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_e_mail(site, after, tmp_path, security):
    with mail_server(security, ca_file := str(tmp_path / "ca.pem")) as (port, received):
        email = {"host": "127.0.0.1", "port": port, "security": security, "ca_file": ca_file}
        email |= {"from": "register@example.com", "to": ["a@example.com", "b@example.com"]}
        if security != "none":
            email |= {"username": "register", "password": "right"}
            for fault in ({"password": "wrong"}, {"ca_file": None}):
                site.resources("alerts", alerts={"mail": {"email": email | fault}})
                assert "does not take" in site.run("alerts", "--test", expect=1).stdout
        site.resources("alerts", alerts={"mail": {"email": email}})
        after(6, lag(False, message="Blåbær.\r\nBcc: x@example.com"))
    [(recipients, message)] = received
    assert (recipients, message["Subject"]) == (email["to"], "project: 1 check failed")
    assert "Failed: items lag. Blåbær." in message.get_content()


def test_a_check_on_the_command_line_alerts_without_the_rows_values(site, topic, after, messages):
    topic.append(None, b"private garbage")
    site.ingest(topic.records)
    site.run("check", expect=1)
    after(6)
    assert [alert["check"] for alert in messages[0]["alerts"]] == ["dead_letters"]
    assert "private" not in json.dumps(messages)


def test_a_webhooks_address_stays_out_of_the_log(after, messages, caplog):
    caplog.set_level("INFO")
    after(6, lag(False))
    assert (len(messages), "secret-token" in caplog.text) == (1, False)
