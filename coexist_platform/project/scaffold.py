"""The files a new project starts with."""

from pathlib import Path

from coexist_platform.project.json_schema import SCHEMA_LINE, write_table_schema

WORKSPACE = """\
load_from:
  - python_module:
      module_name: coexist_platform.definitions
      location_name: register
"""

_FILES = {
    "workspace.yaml": WORKSPACE,
    ".gitignore": ".coexist/\n__pycache__/\n",
    "assets/orders.yaml.example": SCHEMA_LINE
    + """
# One file for each table. `coexist propose` drafts them, or save this as orders.yaml.
key: [order_id]
sources:
  erp: {topic: erp.public.orders}
""",
    "resources/sources.yaml.example": """\
# Save this as sources.yaml to use your own Kafka. Without it, `coexist up` runs one.
sources:
  erp:
    kafka:
      bootstrap_servers: kafka.example.com:9093
      options:
        security.protocol: SASL_SSL
        sasl.mechanism: SCRAM-SHA-512
        sasl.username: register
        sasl.password: ${KAFKA_PASSWORD}
    registry:
      url: https://registry.example.com
""",
}


def create_project(root: Path, *, examples: bool = True) -> list[str]:
    """Write what is missing, and leave what is there. Returns the files written."""
    for folder in ("assets", "resources"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    wanted = [name for name in _FILES if examples or not name.endswith(".example")]
    missing = [name for name in wanted if not (root / name).exists()]
    for name in missing:
        (root / name).write_text(_FILES[name], encoding="utf-8")
    if examples:
        write_table_schema(root)
    return missing
