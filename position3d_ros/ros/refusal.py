"""How a request ends without an answer from the model."""


class Refusal(Exception):
    """`status` is one of GroundObject.Response's constants; the message gives the cause and what to do."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
