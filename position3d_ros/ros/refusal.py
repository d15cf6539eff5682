"""How a request ends without an answer from the model."""

from position3d_ros.errors import CloudError, TextError, first_line
from position3d_ros.srv import GroundObject


class Refusal(Exception):
    """`status` is one of GroundObject.Response's constants; the message gives the cause and what to do."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, CloudError):
            return cls(GroundObject.Response.NO_CLOUD, str(error))
        if isinstance(error, TextError):
            return cls(GroundObject.Response.INVALID_REQUEST, str(error))
        return cls(GroundObject.Response.INTERNAL_ERROR, f"{type(error).__name__}: {first_line(error)}")
