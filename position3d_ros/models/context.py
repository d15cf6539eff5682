"""A Context is what an answer leaves for the next utterance. It is small, and holds no points."""

from dataclasses import dataclass
from typing import NamedTuple

from position3d_ros.language.request import Request


class Referent(NamedTuple):
    """This is an object that has been spoken of."""

    id: int
    lasting: bool  # whether the id is a Watch's, which holds in later scenes
    scene: int  # the serial number of the scene that the tokens belong to
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Context:
    request: Request | None = None  # the last that described a target, with the last destination
    name: str = ""  # the phrase that named that target, such as "red mug"
    chosen: tuple[Referent, ...] = ()  # what "it" means
    peers: tuple[Referent, ...] = ()  # the candidates that a reply chooses among
    complete: bool = True  # whether those are all that fitted; a result lists only the first few
    suggested: Referent | None = None  # the one of them that is put up for confirmation, or taken as the destination
    open: bool = False  # whether a question waits for its reply
    about_destination: bool = False  # whether the peers are the destination's, and not the target's
