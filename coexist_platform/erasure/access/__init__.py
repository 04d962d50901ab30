"""Answers a request for access, with all that an erasure would find of one person."""
