import json
import re
import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.files import MB, Files
from tests.support.site import COEXIST


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_are_printed_and_served_on_loopback(site):
    files = Files(site)
    files.base("a", MB, days=9)
    files.logs("a", 3, days=8)
    (site.root / "assets" / "broken.yaml").write_text("kye: id")
    site.run("check", "items", expect=1)
    printed = samples(site.run("metrics").stdout)
    assert printed["coexist_table_log_files", "items"] == 3
    assert printed["coexist_table_state", "invalid", "broken"] == 1
    assert printed["coexist_check_passed", "compaction_debt", "items"] == 0
    assert printed["coexist_check_passed", "flowing", "items"] == 1

    command = [*COEXIST, "metrics", "--port", "0"]
    with subprocess.Popen(command, cwd=site.root, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, port = re.search(r"(http://127.0.0.1:(\d+)\S+)", server.stdout.readline()).groups()
            files.logs("a", 1)
            token = json.loads(site.run("credentials", "--json").stdout)["metrics"]["token"]
            headers = {"Authorization": f"Bearer {token}"}
            served = samples(httpx.get(url, headers=headers, trust_env=False).text)
            assert httpx.get(url, trust_env=False).status_code == 401
            assert "Choose another port" in site.run("metrics", "--port", port, expect=2).stderr
        finally:
            server.terminate()
    assert served["coexist_table_log_files", "items"] == 4
