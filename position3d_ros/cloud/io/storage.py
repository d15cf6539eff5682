"""This module reads the messages of a ROS 1 or ROS 2 bag, even of one whose recorder was killed.

A folder's metadata.yaml is often missing or wrong, and the storage files hold all that it says, so it is not read.
"""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from position3d_ros.errors import CloudError, first_line, require

_STORAGE = re.compile(r"(?P<stem>(?P<bag>.*?)(_\d+)?)\.(?P<kind>mcap|db3)(?P<packed>\.zstd)?", re.IGNORECASE)
_MCAP_MAGIC, _ZSTD_MAGIC = b"\x89MCAP0\r\n", b"\x28\xb5\x2f\xfd"


class Bag:
    """An open bag. Its times are those of recording, in nanoseconds."""

    def __init__(self, reader: Any) -> None:
        self._reader, self._topics = reader, reader.topics
        self.start, self.duration = reader.start_time, reader.duration

    def topics(self, *kinds: str) -> list[str]:
        """The topics that have messages of one of these types of sensor_msgs."""
        types = [f"sensor_msgs/msg/{kind}" for kind in kinds]
        return sorted(name for name, topic in self._topics.items() if topic.msgtype in types and topic.msgcount)

    def messages(self, topic: str, start: int | None = None, stop: int | None = None) -> Iterator[tuple[int, Any]]:
        import zstandard

        for connection, recorded, data in self._reader.messages(self._topics[topic].connections, start, stop):
            if self._reader.is2 and data[:4] == _ZSTD_MAGIC:
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
            yield recorded, self._reader.deserialize(data, connection.msgtype)

    def first(self, topic: str, start: int | None = None) -> tuple[int, Any]:
        """The time and the first message from `start` on, which is None if there is none."""
        return next(self.messages(topic, start), (0, None))


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's folder, or one of its files. Unpacking and repairs happen in a temporary folder."""
    require("rosbags", "mcap", "zstandard")
    from rosbags.highlevel import AnyReader, AnyReaderError
    from rosbags.typesys import Stores, get_typestore

    path.stat()
    with TemporaryDirectory() as scratch:
        files = [_readable(file, Path(scratch)) for file in _storage_files(path)]
        # Bags from before Iron carry no definitions of their types.
        reader = AnyReader(files, default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        try:
            reader.open()
        except AnyReaderError as error:
            advice = "" if reader.is2 else "; if the recording was cut short, run `rosbag reindex` on it"
            raise CloudError(first_line(error).rstrip(".") + advice) from error
        with closing(reader):
            yield Bag(reader)


def _storage_files(path: Path) -> list[Path]:
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        return [path]
    # Playing a compressed bag leaves an unpacked copy, which sorts last here and so replaces it.
    names = sorted((file.name for file in folder.iterdir() if file.is_file()), reverse=True)
    found = {match["stem"]: match for name in names if (match := _STORAGE.fullmatch(name))}
    if not found:
        raise CloudError("the folder holds no .mcap or .db3 file; name a bag's own folder, or a file")
    if len({match["bag"] for match in found.values()}) > 1 and "metadata.yaml" not in names:
        raise CloudError(f"the folder holds several bags; name one of {', '.join(sorted(found))[:200]}")
    files = [folder / found[stem][0] for stem in sorted(found)]
    # A recorder that is killed just after starting a new file leaves it empty.
    return [file for file in files if file.stat().st_size] or files


def _readable(file: Path, scratch: Path) -> Path:
    import zstandard

    if file.suffix == ".active":
        raise CloudError("its recorder never closed it: run `rosbag reindex` on it, and drop .active from its name")
    if file.suffix == ".zstd":
        with file.open("rb") as packed, (scratch / file.stem).open("wb") as unpacked:
            zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
        file = scratch / file.stem
    if file.suffix == ".mcap":
        with file.open("rb") as stream:
            stream.seek(max(file.stat().st_size - len(_MCAP_MAGIC), 0))
            closed = stream.read() == _MCAP_MAGIC
        return file if closed else _recovered(file, scratch / f"recovered_{file.name}")
    return file


def _recovered(file: Path, copy: Path) -> Path:
    """An MCAP file of the messages that were written whole."""
    from mcap.reader import NonSeekingReader
    from mcap.writer import CompressionType, Writer

    channels: dict[int, int] = {}
    with file.open("rb") as source, copy.open("wb") as target:
        writer = Writer(target, compression=CompressionType.NONE)
        writer.start("ros2")
        messages = NonSeekingReader(source, validate_crcs=True).iter_messages(log_time_order=False)
        for schema, channel, message in _until_damage(messages):
            if channel.id not in channels:
                kind = writer.register_schema(schema.name, schema.encoding, schema.data) if schema else 0
                channels[channel.id] = writer.register_channel(channel.topic, channel.message_encoding, kind)
            writer.add_message(channels[channel.id], message.log_time, message.data, message.publish_time)
        writer.finish()
    if not channels:
        raise CloudError("it is truncated or no MCAP file, and no whole message could be recovered from it")
    return copy


def _until_damage(messages: Iterator[Any]) -> Iterator[Any]:
    with suppress(Exception):  # which error it is depends on the record in which the file breaks off
        yield from messages
