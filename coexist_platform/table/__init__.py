"""One stored table: its Hudi files, its journal and its views."""
