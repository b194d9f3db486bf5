"""Pictures and video as people really save them, for the tests of each interface."""

import av
import numpy as np
import pytest
from PIL import Image
from support import put, write_clip

import zoo_core as zoo

PHOTO = Image.open(zoo.sample_pictures()[1]).convert("RGB").resize((301, 255))
TIMES = [0, 1001 / 24000, 0.5]


def awkward_pictures(folder):
    """Pairs of a file and its plain 8-bit RGB copy."""
    grey, palette, exif = PHOTO.convert("L"), PHOTO.quantize(), Image.Exif()
    exif[0x0112] = 6
    files = {
        "turned.JPG": (PHOTO.rotate(90, expand=True), PHOTO),
        "grey é à.png": (grey, grey),
        "palette.png": (palette, palette),
        "cmyk.tif": (PHOTO.convert("CMYK"), PHOTO),
        "alpha.png": (PHOTO.convert("RGBA"), PHOTO),
        "deep.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey),
        "deeper.tif": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey),
        "web.webp": (PHOTO, PHOTO),
        "new.avif": (PHOTO, PHOTO),
    }
    (folder / "awkward").mkdir()
    for name, (stored, clean) in files.items():
        options = {}
        if name.endswith(("JPG", "webp", "avif")):
            options = {
                "quality": 100,
                "lossless": True,
                "subsampling": "4:4:4",
                **({"exif": exif} if "turned" in name else {}),
            }
        stored.save(folder / "awkward" / name, **options)
        yield folder / "awkward" / name, put(folder / "clean" / f"{name}.png", clean.convert("RGB"))


def assert_same_boxes(ours, clean):
    assert (ours["width"], ours["height"]) == PHOTO.size
    assert ours["detections"][0]["box"] == pytest.approx(clean["detections"][0]["box"], abs=4)


def phone_clip(path):
    """10-bit HEVC of an odd size, stored on its side, at a variable rate, with sound."""
    stored = [PHOTO.rotate(90, expand=True)] * 3
    content = bytearray(write_clip(path, stored, TIMES, "libx265", "yuv444p10le", sound="aac").read_bytes())
    at = content.rindex(b"tkhd", 0, content.rindex(b"vmhd")) + 44
    content[at : at + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()  # a quarter turn clockwise
    return put(path, bytes(content))


def assert_plays_like_the_phone_clip(path):
    with av.open(str(path)) as video:
        stream, frames = video.streams.video[0], list(video.decode(video=0))
        assert (stream.codec.name, stream.pix_fmt, len(video.streams.audio)) == ("h264", "yuv420p", 1)
    assert np.diff([frame.time for frame in frames]) == pytest.approx(np.diff(TIMES), abs=1e-3)
    shown, upright = (np.asarray(i.convert("L").resize((30, 25))).ravel() for i in (frames[0].to_image(), PHOTO))
    assert (frames[0].width, frames[0].height) == (302, 256) and np.corrcoef(shown, upright)[0, 1] > 0.6
