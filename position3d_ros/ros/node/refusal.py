"""A refusal ends a request with a status and a message, but with no answer from the model."""

from typing import TypeAlias

from position3d_ros.errors import CloudError, StaleError, TextError, first_line
from position3d_ros.srv import GroundObject

Status: TypeAlias = GroundObject.Response  # for its constants
STATUS_NAMES = {getattr(Status, name): name for name in dir(type(Status)) if name.isupper() and name[0] != "_"}
ANSWERED = (Status.FOUND, Status.NOT_FOUND, Status.AMBIGUOUS)
_STATUSES = {StaleError: Status.STALE_CLOUD, CloudError: Status.NO_CLOUD, TextError: Status.INVALID_REQUEST}


class Refusal(Exception):
    """`status` is one of GroundObject.Response's constants; the message gives the cause and what to do."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def of(cls, error: BaseException) -> "Refusal":
        """Convert any error, and drop its traceback, which would keep a cloud or a GPU's tensors alive."""
        if isinstance(error, Refusal):
            return cls(error.status, str(error))
        for kind, status in _STATUSES.items():
            if isinstance(error, kind):
                return cls(status, str(error))
        return cls(Status.INTERNAL_ERROR, f"{type(error).__name__}: {first_line(error)}")
