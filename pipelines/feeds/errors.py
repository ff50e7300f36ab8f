"""The exceptions that control retries and the end of a poll session."""

from ...models.errors import UnavailableError


class FatalFeedError(UnavailableError):
    """An error that further requests would repeat. It aborts the feed's poll session."""


class PollDeadlineError(FatalFeedError):
    """The next request cannot be sent before the deadline. This is no failure of the download that needs it."""


class TransientFeedError(UnavailableError):
    """An error after which the request is retried.

    Attributes:
        is_throttled: Whether the response had status 429.
        retry_after_seconds: The delay that the server requested.
    """

    def __init__(self, message: str, *, is_throttled: bool = False, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.is_throttled = is_throttled
        self.retry_after_seconds = retry_after_seconds
