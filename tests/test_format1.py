"""Checkpoints that release 0.1.0 trained on coloured boxes and saved, with its own answers. Never rewrite them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import zoo_core as zoo

FOLDER = Path(__file__).parent / "format1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("task", EXPECTED)
def test_a_released_checkpoint_opens_whole_and_gives_its_old_answer(task, tmp_path):
    model, saved = zoo.load(FOLDER / task, runtime="torch"), load_file(FOLDER / task / "model.safetensors")
    torch.testing.assert_close(model.network.state_dict(), saved, rtol=0, atol=0, check_dtype=False)
    for result in (
        m(FOLDER / "picture.png") for m in (model, zoo.load(model.save(tmp_path / "again"), runtime="torch"))
    ):
        expected = EXPECTED[task].get("detections") or EXPECTED[task].get("labels") or EXPECTED[task]["classes"]
        assert result.rows() == [
            {k: pytest.approx(v, abs=0.02 if k == "box" else 1e-3) for k, v in r.items()} for r in expected
        ]
        if hasattr(result, "mask"):
            assert (result.mask != np.asarray(Image.open(FOLDER / f"{task}.png"))).sum() <= 2
