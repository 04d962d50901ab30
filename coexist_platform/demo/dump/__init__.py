"""The demo on a PostgreSQL dump of the user's own."""
