"""What `zoo predict` saves. Each kind of file is a `Writer`; tasks add their own."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

from zoo_core.media.spherical_metadata import photo_options
from zoo_core.tasks.base import Result

Sink = Callable[[Any], dict[str, Any]]  # takes a result; gives fields for its JSON line


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # relative: where its outputs go within the output folder
    is_video: bool
    in_folder: bool = False  # found in a folder, not named by itself


def free_path(path: Path) -> Path:
    """`path`, or `name-2.ext` and so on if it is taken: nothing is ever overwritten. Its folder is made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not p.exists() and not p.is_symlink())


class Writer:
    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        self.folder, self.classes = folder, classes

    @contextmanager
    def open(self, source: Source) -> Iterator[Sink]:
        raise NotImplementedError
        yield

    def close(self) -> None:
        """After the last source."""


class PictureWriter(Writer):
    """Saves `render(result)`: one picture for a picture; for a video, a video or a folder of numbered PNGs."""

    field = ""  # the JSON field that gets the path, and part of the file's name
    video_format: ClassVar[str | None] = "mp4"
    lossless: ClassVar[bool] = True

    def render(self, result: Any) -> Image.Image:
        raise NotImplementedError

    @contextmanager
    def open(self, source: Source) -> Iterator[Sink]:
        stem = f"{source.name.stem}.{self.field}" if self.field else source.name.stem
        jpeg = not self.lossless and source.path.suffix.lower() != ".png"
        ending = self.video_format or "frames" if source.is_video else "jpg" if jpeg else "png"
        path = free_path(self.folder / source.name.parent / f"{stem}.{ending}")
        with ExitStack() as stack:
            videos: list[Callable[[Image.Image, float], None]] = []

            def sink(result: Result) -> dict[str, Any]:
                image, target, sphere = self.render(result), path, result.picture.sphere
                if source.is_video and self.video_format:
                    if not videos:
                        from zoo_core.media.video_writer import write_video  # FFmpeg is slow to load

                        videos.append(stack.enter_context(write_video(path, source.path, sphere=sphere)))
                    videos[0](image, result.time or 0.0)
                else:
                    if source.is_video:
                        path.mkdir(exist_ok=True)
                        target = path / f"{result.frame:06d}.png"
                    image.save(target, quality=92, compress_level=1, **(photo_options(image.size) if sphere else {}))
                return {self.field or "drawn": str(target)}

            yield sink


class Drawn(PictureWriter):
    lossless = False

    def render(self, result: Result) -> Image.Image:
        return result.draw()


class OptionalOutput(PictureWriter):
    """A picture that the network gives on request."""

    def __init__(self, folder: Path, classes: Sequence[str], name: str) -> None:
        super().__init__(folder, classes)
        self.field = name

    def render(self, result: Any) -> Image.Image:
        return result.outputs[self.field]
