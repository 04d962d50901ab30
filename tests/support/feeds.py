from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.ingest.spool import Spool


def feed_of(records):
    return FileFeed(Spool((None, record) for record in records), [None])
