"""Runs a model over files and folders, and saves what was asked for."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from zoo_core.media.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, is_litter, walk
from zoo_core.media.pictures import Picture, read_picture
from zoo_core.media.pipeline import ahead
from zoo_core.messages import ZooError, progress, say, suggest
from zoo_core.models.loading import Name, as_model
from zoo_core.models.model import Model
from zoo_core.models.stream import Stream
from zoo_core.tasks.base import Result
from zoo_core.tasks.writers import Drawn, OptionalOutput, Source, Writer

PathLike = str | os.PathLike[str]
Report = Callable[[Result, dict[str, Any]], None]


def _writers(model: Model, names: Sequence[str], folder: Path) -> list[Writer]:
    if unknown := next((name for name in names if name not in model.savable), None):
        raise ZooError(f"{model.name} cannot save {unknown!r}. {suggest(unknown, model.savable)}")
    kinds: dict[str, type[Writer]] = {"drawn": Drawn, **model.task.writers}
    return [
        kinds[name](folder, model.classes) if name in kinds else OptionalOutput(folder, model.classes, name)
        for name in dict.fromkeys([*model.task.always_saved, *names])
    ]


def _groups(paths: Sequence[PathLike], out: Path, fail: Callable[[str], None]) -> list[list[Source]]:
    """Each video alone, and the pictures of each folder together. An output folder within a source is left out."""
    found: list[tuple[object, Source]] = []
    for position, path in enumerate(map(Path, paths)):
        if path.is_dir():
            files = walk(path, PICTURE_SUFFIXES | VIDEO_SUFFIXES)
            if path.resolve() in out.resolve().parents:
                files = [
                    file for file in files if not file.is_relative_to(path / out.resolve().relative_to(path.resolve()))
                ]
            if not files:
                fail(f"{path} holds no picture or video.")
            prefix = Path(path.resolve().name if len(paths) > 1 else "")
            named = [(file.parent, file, prefix / file.relative_to(path)) for file in files]
        elif not path.exists():
            fail(f"{path} does not exist.")
            continue
        else:
            named = [] if is_litter(path.name) and len(paths) > 1 else [(None, path, Path(path.name))]  # type: ignore[list-item]
        for folder, file, name in named:
            is_video = file.suffix.lower() in VIDEO_SUFFIXES
            found.append(((position, file) if is_video else folder, Source(file, name, is_video, folder is not None)))
    return [[source for _, source in group] for _, group in itertools.groupby(found, lambda pair: pair[0])]


class _Job:
    def __init__(
        self, model: Model, save: Sequence[str], out: Path, report: Report | None, options: Mapping[str, Any]
    ) -> None:
        self.options = options
        self.model, self.report, self.writers = model, report, _writers(model, save, out)
        self.outputs = [name for name in save if name in model.optional_outputs]
        self.failures: list[str] = []

    def fail(self, message: str) -> None:
        self.failures.append(message)
        say(f"error: {message}")

    def write(self, source: Source, results: Iterator[Result]) -> Iterator[None]:
        with ExitStack() as stack:
            sinks = [stack.enter_context(writer.open(source)) for writer in self.writers]
            for result in results:
                files = {key: value for sink in sinks for key, value in sink(result).items()}
                if self.report:
                    self.report(result, files)
                yield

    def video(self, source: Source) -> None:
        from zoo_core.media.video import frame_count

        try:
            with (
                progress(source.path.name, frame_count(source.path)) as update,
                closing(ahead(self.model.stream(source.path, self.outputs, **self.options))) as results,
            ):
                for done, _ in enumerate(self.write(source, results), 1):
                    update(done, f"{done} frames")
        except ZooError as error:
            self.fail(str(error))

    def pictures(self, sources: Sequence[Source], advance: Callable[[], None]) -> None:
        """For a model with state, the pictures of a folder are the frames of one video."""
        waiting: deque[Source] = deque()

        def readable() -> Iterator[Picture]:
            for source in sources:
                try:
                    picture = read_picture(source.path, self.model.decode_side)
                except ZooError as error:
                    self.fail(str(error))
                    continue
                waiting.append(source)
                yield picture

        stream = Stream() if sources[0].in_folder else None
        found = self.model.candidates_of(readable(), self.outputs, stream)
        with closing(ahead((self.model.finish(each, **self.options) for each in found), 2)) as results:
            for result in results:
                deque(self.write(waiting.popleft(), iter([result])), 0)
                advance()


def predict(
    model: Model | Name,
    sources: PathLike | Sequence[PathLike],
    out: PathLike = "predictions",
    save: Sequence[str] = ("drawn",),
    report: Report | None = None,
    **options: Any,
) -> list[str]:
    """Saves results under `out`, overwriting nothing. A file that cannot be read does not stop the others.

    `report(result, files)` is called for each picture and frame. `options` change the post-processor's.
    Returns a message for each failure.
    """
    model = as_model(model)
    model.require_trained()
    job = _Job(model, save, Path(out), report, options)
    groups = _groups([sources] if isinstance(sources, str | os.PathLike) else sources, Path(out), job.fail)
    stills = [group for group in groups if not group[0].is_video]
    total, done = sum(map(len, stills)), itertools.count(1)
    model.executor.runtime(total)
    try:
        for is_video, alike in itertools.groupby(groups, lambda group: group[0].is_video):
            if is_video:
                for (source,) in alike:
                    job.video(source)
                continue
            with progress("Pictures", total) as update:
                for group in alike:
                    job.pictures(group, lambda: update(next(done), ""))
    finally:
        for writer in job.writers:
            writer.close()
    return job.failures


def save_result(model: Model, result: Result, out: PathLike, name: str = "result") -> dict[str, Any]:
    """Saves what `predict` would for one picture, and returns the paths by kind."""
    writers, files = _writers(model, ["drawn", *getattr(result, "outputs", ())], Path(out)), dict[str, Any]()
    for writer in writers:
        with writer.open(Source(Path(f"{name}.jpg"), Path(f"{name}.jpg"), is_video=False)) as sink:
            files |= sink(result)
        writer.close()
    return files
