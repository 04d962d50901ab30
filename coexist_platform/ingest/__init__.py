"""Takes changes from a source into a table. `pipeline.py` lists the steps."""
