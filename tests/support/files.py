"""A table's folder with files of the right names and sizes, for testing what is decided of them."""

import io
from datetime import UTC, datetime, timedelta
from itertools import count

import fastavro

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.point import instant_time
from coexist_platform.table.hudi.file_groups import DIRECT_TOKEN
from coexist_platform.table.hudi.options import CHECKPOINT_KEY
from coexist_platform.table.hudi.timeline import timeline_folder

MB = 10**6

_TEXTS = {"type": "map", "values": "string"}
_FIELDS = [{"name": "operationType", "type": "string"}, {"name": "extraMetadata", "type": _TEXTS}]
_COMMIT = {"type": "record", "name": "Commit", "fields": _FIELDS}


class Files:
    def __init__(self, site):
        self.site = site
        self.path = self.ctx.store(site.spec()).table.path
        self._ticks = count()
        timeline_folder(self.path).mkdir(parents=True)

    @property
    def ctx(self):
        return Context(**{k: v for k, v in vars(self.site.ctx).items() if k != "tables"})

    def view(self):
        return self.ctx.store(self.site.spec()).files()

    def base(self, group, size, **ago):
        instant = self.commit(**ago)
        self.file(f"{group}_0-1-1_{instant}.parquet", size)
        return instant

    def logs(self, group, number, size=1000, *, is_direct=False, **ago):
        token = DIRECT_TOKEN if is_direct else "0-1-1"
        for _ in range(number):
            self.file(f".{group}_{self.commit(**ago)}.log.1_{token}", size)

    def commit(self, took=timedelta(0), **ago):
        began = datetime.now(UTC) - timedelta(**ago) + timedelta(milliseconds=2 * next(self._ticks))
        checkpoint = Checkpoint(layout=self.site.spec().layout).model_dump_json()
        content = io.BytesIO()
        record = {"operationType": "UPSERT", "extraMetadata": {CHECKPOINT_KEY: checkpoint}}
        fastavro.writer(content, _COMMIT, [record])
        name = f"{instant_time(began)}_{instant_time(began + took)}.deltacommit"
        (timeline_folder(self.path) / name).write_bytes(content.getvalue())
        return instant_time(began)

    def file(self, name, size):
        with (self.path / name).open("wb") as file:
            file.truncate(size)
