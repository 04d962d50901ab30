from types import SimpleNamespace

import pytest

from coexist_platform.core.errors import Outage
from coexist_platform.table.hudi import fence


def test_only_an_operations_working_thread_is_waited_for(monkeypatch):
    threads = "SparkConnectGRPCSender_opId=a_startIndex=0, SparkConnectExecuteThread_opId=b"
    spark = SimpleNamespace(sql=lambda _: SimpleNamespace(collect=lambda: [[threads]]))
    monkeypatch.setattr(fence, "_TIMEOUT", 0)
    fence.await_end(spark, ["a"])
    with pytest.raises(Outage, match="still running"):
        fence.await_end(spark, ["b"])
