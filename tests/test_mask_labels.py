import numpy as np
import pytest
import torch
from PIL import Image
from support import put, scene, write_clips

from zoo_core import ZooError
from zoo_core.parts.losses.pixels import PixelLoss
from zoo_core.tasks.segmentation.task import Segmentation
from zoo_core.tasks.video_segmentation.task import VideoSegmentation

IDS = np.array([[0, 1, 2, 255], [2, 2, 0, 1]], np.uint8)
EXPECTED = [[0, 1, 2, -1], [2, 2, 0, 1]]
PALETTE = np.zeros((256, 3), np.uint8)
PALETTE[[0, 1, 2, 255]] = (128, 0, 0), (0, 128, 0), (9, 9, 9), (0, 0, 0)


def read(root, mask, table="a\nb\nc", name="classes.txt", folders=("images", "masks")):
    put(root / folders[0] / "x.jpg", scene(0)[0].resize((4, 2)))
    put(root / folders[1] / "x.png", mask if isinstance(mask, Image.Image) else Image.fromarray(mask))
    if table:
        put(root / name, table)
    dataset = Segmentation().read(root)
    return dataset.classes, next(iter(dataset.splits.values()))[0].target.read().tolist()


def paletted():
    image = Image.fromarray(IDS)
    image.putpalette(PALETTE.tobytes())
    return image


@pytest.mark.parametrize(
    "mask", [IDS, paletted(), IDS.astype(np.uint16), np.dstack([IDS] * 3)], ids=["grey", "palette", "deep", "rgb"]
)
def test_class_indices_are_kept(tmp_path, mask):
    assert read(tmp_path, mask, "\ufeffa\r\nb\r\n\r\nc\r\n") == (["a", "b", "c"], EXPECTED)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("classes.txt", "a 128 0 0\nb 0 128 0\nc 9 9 9\nvoid 0 0 0"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\na:128,0,0::\nb:0,128,0::\nc:9,9,9::\nignore:0,0,0::"),
        ("class_dict.csv", "name,r,g,b\nVoid, 0, 0, 0\na, 128, 0, 0\nb,0,128,0\nc,9,9,9"),
        ("class_dict.csv", '"B";"G";"R";"Name";"Note"\n0;0;128;"a";x\n0;128.0;0;b;\n;;;;\n9;9;9;c;\n0;0;0;void;'),
        ("label_colors.txt", "128 0 0\ta\n0 128 0\tb\n9 9 9\tc\n0 0 0\tVoid"),
    ],
)
def test_rgb_masks_with_a_colour_table(tmp_path, name, table):
    assert read(tmp_path, PALETTE[IDS], table, name) == (["a", "b", "c"], EXPECTED)


@pytest.mark.parametrize("table", ["", "background\nforeground"])
def test_255_is_the_second_class_of_a_two_tone_mask(tmp_path, table):
    assert read(tmp_path, (IDS == 2) * np.uint8(255), table) == (["background", "foreground"], (IDS == 2).tolist())


def test_voc_segmentation_class(tmp_path):
    put(tmp_path / "VOC2012/ImageSets/Segmentation/val.txt", "x\n")
    classes, mask = read(tmp_path, paletted(), "", folders=("VOC2012/JPEGImages", "VOC2012/SegmentationClass"))
    assert (classes[2], len(classes), mask) == ("bicycle", 21, EXPECTED)


@pytest.mark.parametrize(
    ("mask", "cause"), [(IDS + np.uint8(5), "the value 4"), (IDS[:1], "is 4x1"), (PALETTE[IDS], "the colour")]
)
def test_a_bad_mask_is_named(tmp_path, mask, cause):
    with pytest.raises(ZooError, match=rf"x\.png.*{cause}"):
        read(tmp_path, mask)


def test_a_made_val_split_keeps_clips_whole(tmp_path, capsys):
    dataset = VideoSegmentation().read(write_clips(tmp_path))
    train, val = dataset.for_training()
    assert (len(train), len(val)) == (16, 4) and not {i.clip for i in train} & {i.clip for i in val}
    assert "no val split" in capsys.readouterr().err and dataset.for_training()[1] == val


def test_the_pixel_loss_is_cross_entropy_and_dice():
    logits, mask = torch.randn(2, 3, 4, 5), torch.randint(-1, 3, (2, 4, 5), generator=torch.Generator().manual_seed(0))
    terms, p = PixelLoss(3).terms(logits, mask), logits.softmax(1)
    torch.testing.assert_close(terms["entropy"], torch.nn.functional.cross_entropy(logits, mask, ignore_index=-1))
    pairs = [(p[:, c][mask >= 0], (mask == c)[mask >= 0]) for c in range(3)]
    dice = [1 - (2 * (a * b).sum() + 1) / (a.square().sum() + b.sum() + 1) for a, b in pairs]
    torch.testing.assert_close(terms["dice"], sum(dice) / 3)


def test_a_batch_that_is_all_ignored_has_finite_gradients():
    logits = torch.randn(2, 3, 4, 4, requires_grad=True)
    total = sum(PixelLoss(3).terms(logits, torch.full((2, 16, 16), -1)).values())
    total.backward()
    assert total == 0 and not logits.grad.any()
