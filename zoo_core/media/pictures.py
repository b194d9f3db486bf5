"""Anything that a user calls a picture, as upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from zoo_core.limits import MAX_PIXELS
from zoo_core.media.spherical_metadata import Sphere, of_photo
from zoo_core.messages import ZooError

Size = tuple[int, int]  # width, height
Box = tuple[int, int, int, int]  # x0, y0, x1, y1
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
_WORTH_TWO_THREADS = 160  # the short side of a resize

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `check_size` is the limit


@cache
def _helper(process: int) -> ThreadPoolExecutor:
    """One for each process: a forked child does not inherit the threads."""
    return ThreadPoolExecutor(2)


class Picture:
    """An upright picture and where it came from. Subclasses decode only as much as is asked for."""

    frame: int | None = None
    time: float | None = None
    sphere: Sphere | None = None  # from 360° metadata

    def __init__(self, image: Image.Image, source: str | None = None) -> None:
        self.size: Size = image.size
        self.source = source
        self.image = image

    @cached_property
    def image(self) -> Image.Image:
        return self.at_least(self.size)

    @cached_property
    def thumbnail(self) -> Image.Image:
        """64 pixels square, for noticing cuts and motion."""
        return self.resized((64, 64))

    def at_least(self, size: Size) -> Image.Image:
        """The picture, possibly reduced, but not below `size`."""
        return self.image

    def resized(self, size: Size, resample: int = Image.Resampling.BILINEAR) -> Image.Image:
        image = self.at_least((2 * size[0], 2 * size[1]))
        if image.width >= 4 * size[0] or image.height >= 4 * size[1]:
            return image.resize(size, resample, reducing_gap=2)
        if image.size == size or min(size) < _WORTH_TWO_THREADS:
            return image.resize(size, resample)
        rows, split = size[1] // 2, image.height * (size[1] // 2) / size[1]  # the halves equal one whole resize
        upper = _helper(os.getpid()).submit(image.resize, (size[0], rows), resample, (0, 0, image.width, split))
        whole = Image.new("RGB", size, None)
        whole.paste(image.resize((size[0], size[1] - rows), resample, (0, split, *image.size)), (0, rows))
        whole.paste(upper.result())
        return whole


class EncodedPicture(Picture):
    """Keeps the file's bytes. With `needed`, a JPEG's decoder skips the detail beyond that long side."""

    def __init__(self, data: bytes, size: Size, source: str, needed: int | None = None) -> None:
        self.size, self.source, self._data = size, source, data
        self._reduced = self._decode(needed / max(size)) if needed else None

    def _decode(self, scale: float) -> Image.Image:
        with opened(io.BytesIO(self._data), self.source) as image:
            image.draft(None, (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
            ImageOps.exif_transpose(image, in_place=True)
            return as_rgb(image)

    def at_least(self, size: Size) -> Image.Image:
        if self._reduced and (size[0] <= self._reduced.width or size[1] <= self._reduced.height):
            return self._reduced
        scale = max(size[0] / self.size[0], size[1] / self.size[1])
        return self._decode(scale) if scale <= 0.5 else self.image

    @cached_property
    def image(self) -> Image.Image:
        return self._decode(1)


def compacted(picture: Picture) -> Picture:
    """A picture from a file as that file's bytes, so that a long list of results takes little memory."""
    if picture.source is None or picture.frame is not None:
        return picture
    compact = EncodedPicture(Path(picture.source).read_bytes(), picture.size, picture.source)
    compact.sphere = picture.sphere
    return compact


def check_size(size: Size, name: object, limit: int = MAX_PIXELS) -> None:
    if size[0] * size[1] > limit:
        raise ZooError(f"{name} has {size[0]}x{size[1]} pixels; the limit is {limit:,}.")
    if 0 in size:
        raise ZooError(f"{name} has no pixels.")


@contextmanager
def opened(file: Path | io.BytesIO, name: object = None) -> Iterator[Image.Image]:
    """Pillow's image, within the pixel limit. Any fault in decoding it becomes a message that names the file."""
    name = name or file
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(image.size, name)
            yield image
    except Image.DecompressionBombError:
        raise ZooError(f"{name} has too many pixels; the limit is {MAX_PIXELS:,}.") from None
    except UnidentifiedImageError:
        raise ZooError(f"{name} is not a picture in a known format ({', '.join(FORMATS)}).") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise ZooError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def upright_size(image: Image.Image) -> Size:
    """The size after EXIF rotation, from the header alone. Pillow has already turned a TIFF's."""
    turned = image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


def read_size(path: Path) -> Size:
    with opened(path) as image:
        return upright_size(image)


def as_rgb(image: Image.Image) -> Image.Image:
    """Deep grey is rescaled, and what is transparent lies on white."""
    image.load()
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) / np.float32(257)).round().astype(np.uint8))
    elif image.mode == "F":
        return _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4)):
        raise ZooError(f"A picture has the shape HxW, HxWxC or CxHxW with 1, 3 or 4 channels, not {array.shape}.")
    check_size((array.shape[1], array.shape[0]), "The array")
    if array.dtype != np.uint8:
        top = 65535 if array.dtype == np.uint16 else 255 if array.dtype.kind in "iu" else 1
        if not (array.min() >= -1e-3 and array.max() <= top + 1e-3):
            found = f"{array.min():g} to {array.max():g}"
            raise ZooError(f"A picture of {array.dtype} must hold values from 0 to {top}; this one holds {found}.")
        array = (array * np.float32(255 / top)).round().astype(np.uint8)
    return as_rgb(Image.fromarray(array))


def read_header(path: Path) -> Picture:
    """A picture's size and projection, with no pixels."""
    with opened(path) as image:
        header = Picture(image, str(path))
        header.size = upright_size(image)
        header.sphere = of_photo(image.info.get("xmp") or b"", header.size)
        return header


def read_picture(source: Any, needed: int | None = None, most_pixels: int = MAX_PIXELS) -> Picture:
    """A path, PIL image, array or tensor. `needed` is the long side that will be asked for first, if known."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        with opened(path) as image:
            check_size(image.size, path, most_pixels)
            if needed and image.format in ("JPEG", "MPO") and max(image.size) >= 4 * needed:
                picture: Picture = EncodedPicture(path.read_bytes(), upright_size(image), str(source), 2 * needed)
            else:
                ImageOps.exif_transpose(image, in_place=True)
                picture = Picture(as_rgb(image), str(source))
    elif isinstance(source, Image.Image):
        image = source
        check_size(image.size, "The picture")
        turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
        picture = Picture(as_rgb(ImageOps.exif_transpose(image) if turned else image))
    elif hasattr(source, "detach"):  # a tensor: channels first, as torch has them
        tensor = source.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        return Picture(_from_array(array.transpose(1, 2, 0) if array.ndim == 3 and len(array) <= 4 else array))
    elif isinstance(source, np.ndarray):
        return Picture(_from_array(source))
    else:
        raise ZooError(f"A picture is a path, a PIL image, an array or a tensor, not {type(source).__name__}.")
    picture.sphere = of_photo(image.info.get("xmp") or b"", picture.size)
    return picture
