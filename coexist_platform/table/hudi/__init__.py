"""Hudi tables on storage. Hudi's option names appear only here."""
