"""Verifies erasures by decoding every stored file and reporting where a person remains."""
