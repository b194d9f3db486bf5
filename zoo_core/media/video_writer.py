"""Writes video that browsers play, with the timing and sound of its source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image

from zoo_core.media.files import replacing
from zoo_core.media.spherical_metadata import Sphere, mark_mp4
from zoo_core.media.video import open_video

_TICK = Fraction(1, 120_000)  # whole ticks for 23.976, 25, 29.97, 30 and 60 frames a second
_FORMATS = {  # video codec, pixels, its options, audio codec
    "mp4": ("libx264", "yuv420p", {"preset": "superfast", "crf": "21", "bf": "0"}, "aac"),
    "webm": ("libvpx-vp9", "yuva420p", {"deadline": "realtime", "cpu-used": "8", "crf": "28", "b": "0"}, "libopus"),
}


def _sound(source: InputContainer, output: OutputContainer, codec: str) -> Iterator[av.Packet]:
    """Adds the source's first sound track to `output`. Its packets are copied if the codec fits, else re-encoded."""
    if not source.streams.audio or source.streams.audio[0].codec_context is None:
        return iter(())
    track = source.streams.audio[0]
    shift = round((source.start_time or 0) / av.time_base / (track.time_base or 1))
    copy = track.codec_context.name == codec.removeprefix("lib")
    stream: Any = output.add_stream_from_template(track) if copy else output.add_stream(codec, rate=48000)

    def packets() -> Iterator[av.Packet]:
        for packet in source.demux(track):
            if packet.pts is not None and packet.dts is not None:
                packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
                if copy:
                    packet.stream = stream
                    yield packet
            for frame in [] if copy else packet.decode():
                yield from stream.encode(frame)
        if not copy:
            yield from stream.encode(None)

    return packets()


class _Encoder:
    def __init__(self, output: OutputContainer, kind: str, source: InputContainer | None, rate: Fraction) -> None:
        codec, self.pixels, options, audio_codec = _FORMATS[kind]
        self.output, self.scaler, self.started = output, VideoReformatter(), False
        self.stream = cast(av.VideoStream, output.add_stream(codec, rate=rate, options=options))
        self.stream.pix_fmt, self.stream.time_base, self.stream.thread_type = self.pixels, _TICK, "AUTO"
        context = self.stream.codec_context
        context.time_base, context.colorspace, context.color_range = _TICK, Colorspace.ITU709, ColorRange.MPEG
        self.frame_ticks = round(1 / rate / _TICK)
        self.sound = _sound(source, output, audio_codec) if source else iter(())
        self.sound_time = 0.0

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = packet.duration or self.frame_ticks
            self.output.mux(packet)

    def write(self, image: Image.Image, time: float) -> None:
        if not self.started:  # 4:2:0 needs even sides
            self.stream.width, self.stream.height, self.started = *(side + side % 2 for side in image.size), True
        frame = av.VideoFrame.from_bytes(image.convert("RGBA").tobytes(), *image.size, format="rgba")
        size = self.stream.width, self.stream.height
        frame = self.scaler.reformat(
            frame, *size, self.pixels, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )
        frame.pts, frame.time_base = round(time / _TICK), _TICK
        self._mux(frame)
        while self.sound_time <= time and (packet := next(self.sound, None)) is not None:
            self.sound_time = float((packet.pts or 0) * (packet.time_base or 0))
            self.output.mux(packet)

    def finish(self) -> None:
        self._mux(None)
        for packet in self.sound:
            self.output.mux(packet)


@contextmanager
def write_video(
    path: Path, like: Path | None = None, rate: int = 25, sphere: Sphere | None = None
) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yields `write(image, seconds)`. `.mp4` is H.264; `.webm` is VP9 with transparency. `like` lends its sound."""
    kind = path.suffix.lstrip(".")
    options = {"movflags": "+faststart"} if kind == "mp4" and not sphere else {}
    with replacing(path) as partial, open_video(like) if like else nullcontext() as source:
        with av.open(str(partial.resolve()), "w", kind, options) as output:
            own_rate = source.streams.video[0].guessed_rate if source else None
            encoder = _Encoder(output, kind, source, own_rate or Fraction(rate))
            yield encoder.write
            encoder.finish()
        if sphere and kind == "mp4":
            mark_mp4(partial, sphere)
