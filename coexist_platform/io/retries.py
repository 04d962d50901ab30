"""The shared retry policy."""

from collections.abc import Sequence

from tenacity import Retrying, retry_base, stop_after_attempt, wait_chain, wait_fixed


def retrying(waits: Sequence[float], when: retry_base) -> Retrying:
    """Retries after each wait, then returns the last result or raises its exception."""
    return Retrying(
        retry=when,
        wait=wait_chain(*map(wait_fixed, waits or [0])),
        stop=stop_after_attempt(len(waits) + 1),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
