"""One way to try again."""

from collections.abc import Sequence

from tenacity import Retrying, retry_base, stop_after_attempt, wait_chain, wait_fixed


def retrying(waits: Sequence[float], when: retry_base) -> Retrying:
    """After the last wait, the caller gets that try's result or exception."""
    return Retrying(
        retry=when,
        wait=wait_chain(*map(wait_fixed, waits or [0])),
        stop=stop_after_attempt(len(waits) + 1),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
