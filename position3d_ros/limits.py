"""This module limits the size of clouds and sentences, and refuses larger ones before any work is spent on them."""

from collections.abc import Sequence

from position3d_ros.errors import CloudError, TextError

MAX_POINTS = 20_000_000
MAX_CHARACTERS = 1000
MAX_LABELS = 200


def check_point_count(count: int, max_points: int) -> None:
    """Refuse a cloud over the limit, before any memory is spent on it."""
    if count > max_points:
        raise CloudError(f"the cloud has {count:,} points, over the limit of {max_points:,}: downsample or crop it")


def check_text(text: str, max_characters: int) -> None:
    if not isinstance(text, str):
        raise TextError(f"the text must be a string, not {type(text).__name__}")
    if len(text) > max_characters:
        raise TextError(f"the text is too long: {len(text):,} characters, over the limit of {max_characters:,}")
    if not any(character.isalnum() for character in text):
        raise TextError('the text is blank: describe an object, such as "the mug left of the kettle"')
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise TextError("the text is not valid UTF-8")


def check_labels(labels: Sequence[str] | None, max_characters: int) -> None:
    if labels is None:
        return
    if isinstance(labels, str) or not 0 < len(labels) <= MAX_LABELS:
        raise TextError(f"labels must be a list of 1 to {MAX_LABELS} strings")
    for label in labels:
        check_text(label, max_characters)
