"""A Request is what an utterance asks for: whether anything at all, of which thing, and where that is to go."""

from dataclasses import dataclass
from enum import Enum

RELATIONS = ("in", "on", "beside", "left", "right", "front", "behind")  # of a destination
WORD_ROLES = ("none", "target", "excluded", "other", "destination")  # "other" is a thing that is only mentioned


class Intent(Enum):
    """The values are the corpus's names for them, and their order is that of the reader's outputs."""

    GET = "get"  # a particular thing, or several
    ANY = "any"  # any one that fits will do
    REPLY = "reply"  # a description without a noun, such as "the left one"
    IT = "it"  # the last object
    YES = "yes"
    NO = "no"
    OTHER = "other"  # "the other one"
    LIST = "list"  # "what is on the table?"
    JOG = "jog"  # it steers the arm
    WARN = "warn"  # a warning or a prohibition
    CANCEL = "cancel"
    CHAT = "chat"
    FOREIGN = "foreign"  # it is not English


DESCRIBING = (Intent.GET, Intent.ANY, Intent.REPLY)  # those that have a target


@dataclass(frozen=True)
class Request:
    """Each description holds only the words that still stand, without fillers and without what was taken back."""

    intent: Intent
    target: str = ""
    excluded: tuple[str, ...] = ()  # the things that "but" or "except" rule out
    container: str = ""  # the part of the target's description that names what it lies in
    destination: str = ""
    relation: str = ""  # to the destination; one of RELATIONS
    withdrawn: str = ""  # the last other thing before the target, whose noun "no, the black one" leaves out
    part: str = ""  # if a part of a thing is meant, the words for that part
    whole: str = ""  # and those for the thing
