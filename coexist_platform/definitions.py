"""What workspace.yaml loads."""

from coexist_platform.defs.project import project_definitions

defs = project_definitions()
