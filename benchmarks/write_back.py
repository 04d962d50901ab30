"""Times write-back from the story's CRM to its ERP: its lag under traffic, and a backlog's rate."""

import argparse
import gc
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from threading import Thread

import numpy as np

from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.demo.story.stage import open_stage, set_stage
from coexist_platform.demo.story.write_back import turn_on_write_back
from coexist_platform.embedded.dagster import stop_dagster
from coexist_platform.embedded.ports import free_port
from coexist_platform.ingest.catch_up import catch_up
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.write_back.delivery import BATCH
from coexist_platform.migration.write_back.running import WriteBack
from tests.support.site import eventually

RATE, WARM_UP, TRIES, FIRST = 100, 15, 3, 1000
CUSTOMERS = """
    INSERT INTO customers (customer_id, name, phone, country)
    SELECT n, 'Eksempel ' || n, '', 'NO' FROM generate_series(%s::int, %s::int) n
"""
ACCOUNTS = """
    INSERT INTO accounts (erp_no, title, telephone, country)
    SELECT n, 'Eksempel ' || n, '', 47 FROM generate_series(%s::int, %s::int) n
"""


def lags(stage, seconds):
    """From each commit in the CRM until another session sees it in the ERP."""
    sent, seen, total = [], [], RATE * (WARM_UP + seconds)

    def watch():
        query = "SELECT count(*) FROM customers WHERE customer_id BETWEEN %s AND %s AND phone = 'a'"
        with stage.database.connect("erp") as erp:
            while len(seen) < total:
                [count] = erp.execute(query, [FIRST + len(seen), FIRST + len(sent)]).fetchone()
                seen.extend([time.time()] * count)
                time.sleep(0.04)

    (watcher := Thread(target=watch, daemon=True)).start()
    with stage.database.connect("crm") as crm:
        started = time.time()
        for n in range(total):
            time.sleep(max(0, started + n / RATE - time.time()))
            crm.execute("UPDATE accounts SET telephone = 'a' WHERE erp_no = %s", [str(FIRST + n)])
            sent.append(time.time())
    eventually(lambda: not watcher.is_alive())
    waits = np.subtract(seen, sent)[RATE * WARM_UP :]
    shares = {"median": 50, "p95": 95, "highest": 100}
    return {name: np.percentile(waits, n) for name, n in shares.items()} | {"changes": len(waits)}


def backlog(stage, rows):
    """Rows a second, in turns with the same updates by `executemany`, with Dagster stopped."""
    ctx, rates, keys = stage.ctx, {"write_back": [], "plain": []}, range(FIRST, FIRST + rows)
    spec, update = ctx.project.table("customers"), "UPDATE {} SET phone = %s WHERE customer_id = %s"
    with stage.database.connect("crm") as crm, stage.database.connect("erp") as erp:
        erp.execute("CREATE TABLE plain (LIKE customers INCLUDING ALL)")
        erp.execute("ALTER TABLE plain REPLICA IDENTITY FULL; INSERT INTO plain TABLE customers")
        for phone in map(str, range(TRIES)):
            crm.execute(
                "UPDATE accounts SET telephone = %s WHERE erp_no::int >= %s", [phone, FIRST]
            )
            ingested(stage)
            started = time.perf_counter()
            [outcome] = WriteBack(ctx).drain([spec]).values()
            rates["write_back"].append(rows / (time.perf_counter() - started))
            query = "SELECT count(*) FROM customers WHERE phone = %s"
            if outcome.error or erp.execute(query, [phone]).fetchone() != (rows,):
                sys.exit(f"The backlog was not delivered. {outcome}")
            ingested(stage)
            started = time.perf_counter()
            for start in range(0, rows, BATCH):
                with erp.transaction():
                    values = [(phone, key) for key in keys[start : start + BATCH]]
                    erp.cursor().executemany(update.format("plain"), values)
            rates["plain"].append(rows / (time.perf_counter() - started))
    found = {name: median(its) for name, its in rates.items()}
    return found | {"ratio": found["write_back"] / found["plain"], "rows": rows}


def ingested(stage):
    """Until Debezium has nothing more to send."""
    while True:
        time.sleep(3)
        outcomes = list(catch_up(stage.ctx, [stage.ctx.project.table("customers")]))
        if not any(outcome.progress for _, outcome in outcomes):
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--seconds", type=int, default=45)
    gc.set_threshold(50_000)  # As the command line does.
    asked, reporter = parser.parse_args(), Reporter()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)
        set_stage(root := Path(folder, "story"))
        with open_stage(root, free_port(), reporter) as stage, stage.company.still:
            store = stage.ctx.store(stage.ctx.project.table("customers"))
            for system, statement in (("erp", CUSTOMERS), ("crm", ACCOUNTS)):
                with stage.database.connect(system) as database:
                    database.execute(statement, [FIRST, FIRST + asked.rows - 1])
                ingested(stage)
                eventually(lambda: store.checkpoint().rows > asked.rows)
            stage.ctx = turn_on_write_back(stage.ctx, stage.database)
            ingested(stage)
            hand_over(stage.ctx, "contact", "crm", signed("A benchmark", "No traffic"), force=True)
            found = {"lag": lags(stage, asked.seconds)}
            stop_dagster(stage.ctx.project)
            found["backlog"] = backlog(stage, asked.rows)
    sys.stdout.write(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()
