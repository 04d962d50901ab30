"""The commands. `cli/main.py` lists them."""
