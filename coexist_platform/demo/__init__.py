"""The demos: a made-up wholesaler's ERP, a whole migration, or the user's own dump."""
