"""Searches the text of every table for the names, addresses and numbers of some people."""
