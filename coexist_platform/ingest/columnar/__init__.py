"""The short way for a regular batch: column by column, with no Python object for a row.

It has no say of its own. It writes just what the pipeline would, or raises Irregular and leaves
the batch to it.
"""
