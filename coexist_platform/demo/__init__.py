"""A made-up wholesaler: its ERP and its traffic."""
