"""What the store refuses with. Each message is one line that can be shown as it is."""


class StoreError(Exception):
    """The store cannot be opened or used as asked."""


class StoreUnavailable(StoreError):
    """The store is busy, full or out of reach. Nothing was written, and a later try may work."""


class LimitReached(StoreError):
    """Taking this would pass one of the stated limits."""


class UnknownService(StoreError):
    def __init__(self, service: str) -> None:
        super().__init__(f"no service is named {service[:200]!r}")
        self.service = service
