"""The embedded servers: their downloads, settings and processes."""
