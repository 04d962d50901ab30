class Reporter:
    """Hears how long work is going. This one says nothing; the command line's shows it."""

    def say(self, text: str) -> None:
        pass

    def downloading(self, what: str, done: int, total: int) -> None:
        pass
