"""The three forms of delivery."""
