from fractions import Fraction

import av
import numpy as np
import pytest
from support import put, scene, write_clip

from zoo_core import ZooError
from zoo_core.media.video import read_frames
from zoo_core.media.video_writer import write_video

FRAMES = [scene(n)[0] for n in range(6)]


def copy(source, target):
    with write_video(target, like=source) as write:
        for frame in read_frames(source):
            write(frame.image, frame.time)
    return target


def colour_error(frame, image):
    return np.abs(np.asarray(frame.image.resize((12, 8), 2), float) - np.asarray(image.resize((12, 8), 2))).mean()


@pytest.mark.parametrize(
    ("times", "rate"),
    [([n * 1001 / 24000 for n in range(6)], Fraction(24000, 1001)), ([0, 0.04, 0.05, 0.5, 0.54, 0.9], 25)],
)
@pytest.mark.parametrize("suffix", ["mp4", "webm"])
def test_timestamps_and_colours_are_kept(tmp_path, times, rate, suffix):
    source = write_clip(tmp_path / "in.mp4", FRAMES, times, rate=rate)
    frames = list(read_frames(copy(source, tmp_path / f"out.{suffix}")))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-3)
    assert max(map(colour_error, frames, FRAMES)) < 4


@pytest.mark.parametrize(
    ("source", "sound", "target"), [("mp4", "aac", "mp4"), ("mov", "pcm_s16le", "mp4"), ("mp4", "aac", "webm")]
)
def test_sound_is_kept(tmp_path, source, sound, target):
    with av.open(copy(write_clip(tmp_path / f"in.{source}", FRAMES, sound=sound), tmp_path / f"out.{target}")) as out:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in out.decode(audio=0)])
    assert len(samples) == pytest.approx(48000, rel=0.06) and 0.2 < samples.std() < 0.4


def test_one_odd_ten_bit_frame_becomes_what_browsers_play(tmp_path):
    source = write_clip(tmp_path / "in.mp4", [FRAMES[0].resize((97, 65))], codec="libx265", pixels="yuv444p10le")
    assert [frame.size for frame in read_frames(source)] == [(97, 65)]
    with av.open(copy(source, tmp_path / "out.mp4")) as out:
        stream = out.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt, stream.width, stream.frames) == ("h264", "yuv420p", 98, 1)


def test_a_rotation_matrix_is_applied(tmp_path):
    stored = [image.rotate(90, expand=True) for image in FRAMES]
    content = bytearray(write_clip(tmp_path / "in.mp4", stored).read_bytes())
    at = content.index(b"tkhd") + 44
    content[at : at + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()  # a quarter turn clockwise
    frame = next(read_frames(put(tmp_path / "phone.mp4", bytes(content))))
    assert frame.size == frame.image.size == (96, 64) and colour_error(frame, FRAMES[0]) < 4


def test_a_playlist_in_disguise_opens_no_other_file(tmp_path):
    write_clip(tmp_path / "secret.mp4", FRAMES)
    with pytest.raises(ZooError, match="cannot be read as video"):
        list(read_frames(put(tmp_path / "list.mp4", "ffconcat version 1.0\nfile secret.mp4\n")))


def test_a_truncated_video_is_reported(tmp_path):
    whole = copy(write_clip(tmp_path / "in.mp4", FRAMES * 20), tmp_path / "out.mp4").read_bytes()
    with pytest.raises(ZooError, match=r"cut\.mp4 is (cut short|damaged)"):
        list(read_frames(put(tmp_path / "cut.mp4", whole[: len(whole) // 2])))
