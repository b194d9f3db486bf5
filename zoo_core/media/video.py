"""Reads video one upright frame at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from zoo_core.media.pictures import Picture, Size, check_size
from zoo_core.media.spherical_metadata import of_frame
from zoo_core.messages import ZooError

# No playlists or concat scripts: a file called clip.mp4 must not make FFmpeg open other files or hosts.
_PLAIN_FILES = {"protocol_whitelist": "file", "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,ogg,flv,gif"}
_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}
Scalers = Callable[[Size, int], VideoReformatter]  # one for each size and thread: setting one up is slow


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    try:
        container = av.open(str(path.resolve()), options=_PLAIN_FILES, metadata_errors="ignore")
    except av.FFmpegError as error:
        raise ZooError(f"{path} cannot be read as video: {error.strerror}.") from None
    with container:
        if not container.streams.video:
            raise ZooError(f"{path} has no video track.")
        yield container


class Frame(Picture):
    """A decoded frame, converted to RGB only at the sizes that are asked for."""

    frame: int
    time: float

    def __init__(self, decoded: av.VideoFrame, source: str, index: int, time: float, scalers: Scalers) -> None:
        self._decoded, self._scalers, self._turn = decoded, scalers, round(decoded.rotation / 90) * 90 % 360
        self.size = self._turned((decoded.width, decoded.height))
        self.source, self.frame, self.time = source, index, time

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._turn in (90, 270) else size

    def _convert(self, size: Size) -> Image.Image:
        plane = (
            self._scalers(size, threading.get_ident())
            .reformat(self._decoded, *self._turned(size), format="rgb24")
            .planes[0]
        )
        image = Image.frombytes("RGB", (plane.width, plane.height), memoryview(plane), "raw", "RGB", plane.line_size)
        return image.transpose(_TURNS[self._turn]) if self._turn else image

    def at_least(self, size: Size) -> Image.Image:
        small = 2 * size[0] <= self.size[0] and 2 * size[1] <= self.size[1]
        return self._convert((self.size[0] // 2, self.size[1] // 2) if small else self.size)

    def resized(self, size: Size, resample: int = Image.Resampling.BILINEAR) -> Image.Image:
        return self._convert(size)


def frame_count(path: Path) -> int | None:
    """The number of frames that the container declares or implies."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        return stream.frames or round((container.duration or 0) / av.time_base * (stream.average_rate or 0)) or None


def read_frames(path: Path) -> Iterator[Frame]:
    with open_video(path) as container:
        stream = container.streams.video[0]
        check_size((stream.width, stream.height), path)
        stream.thread_type = "AUTO"
        scalers: Scalers = lru_cache(8)(lambda size, thread: VideoReformatter())
        rate, count, packets = stream.guessed_rate or Fraction(25), 0, 0
        start, time = (container.start_time or 0) / av.time_base, -1.0
        sphere = None
        try:
            for packet in container.demux(stream):
                packets += packet.size > 0
                for decoded in packet.decode():
                    stamped = -1.0 if decoded.pts is None else max(0.0, decoded.time - start)
                    time = stamped if stamped > time else time + float(1 / rate) if count else 0.0
                    frame = Frame(decoded, str(path), count, time, scalers)
                    frame.sphere = sphere = sphere if count else of_frame(decoded)
                    yield frame
                    count += 1
        except av.FFmpegError as error:
            raise ZooError(f"{path} is damaged after frame {count}: {error.strerror}.") from None
        if not count:
            raise ZooError(f"{path} has no frames that can be decoded.")
        if "mov" in container.format.name and packets < stream.frames and time + 1 < (container.duration or 0) / 1e6:
            raise ZooError(f"{path} is cut short: it ends after {count} of {stream.frames} frames.")
