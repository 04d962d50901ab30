"""Local and object storage, HTTP, locks and failpoints."""
