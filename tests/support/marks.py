"""What is left to `make test-long`."""

import pytest


def long_except(cases, *kept):
    """Parameters, of which `make test` runs those at these places."""
    return [
        pytest.param(case, id=str(case), marks=() if place in kept else pytest.mark.long)
        for place, case in enumerate(cases)
    ]
