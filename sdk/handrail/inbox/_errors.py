"""Why an answer was not taken."""

from handrail.errors import HandrailError


class InboxError(HandrailError):
    """The root of the inbox's errors. Raised as such for JSON that holds no request."""


class InvalidAnswerError(InboxError):
    """The answer is malformed, or does not fit the request. The request goes on waiting."""


class NotPendingError(InboxError):
    """No request with this id is waiting.

    Attributes:
        reason: `"answered"`, `"passed_on"`, `"timed_out"`, `"withdrawn"` or `"unknown"`.
    """

    def __init__(self, message: str, *, reason: str) -> None:
        super().__init__(message)
        self.reason = reason
