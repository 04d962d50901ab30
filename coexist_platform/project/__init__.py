"""A project's table files, settings and approvals, and how they are loaded."""
