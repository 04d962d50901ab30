"""The ledger: state kept outside commits, such as stops, dead letters, cursors and erasures."""
