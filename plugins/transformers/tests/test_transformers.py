import json

import numpy as np
import pytest
import torch
import transformers
from support import put

import zoo_core as zoo
from zoo_core.registry import find
from zoo_core.testing import check_entry

DETR = "facebook/detr-resnet-50"
PHOTOS = [zoo.read_picture(path).image for path in zoo.sample_pictures()]


@pytest.fixture(scope="module")
def segformer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segformer")
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    config = transformers.SegformerConfig(id2label=dict(enumerate("abc")), initializer_range=0.5, **sizes)
    transformers.SegformerForSemanticSegmentation(config).save_pretrained(folder)
    transformers.SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return folder


def test_detr_conforms(online, tmp_path):
    online(DETR)
    check_entry("models", find("models", "detr-r50"), tmp_path)


def test_detr_boxes_equal_transformers_own(online):
    online(DETR)
    processor, image = transformers.AutoImageProcessor.from_pretrained(DETR), PHOTOS[3]
    with torch.no_grad():
        outputs = transformers.AutoModelForObjectDetection.from_pretrained(DETR).eval()(
            **processor(image, return_tensors="pt")
        )
    expected = processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])[0]
    order, result = expected["scores"].argsort(descending=True), zoo.load("detr-r50")(image)
    assert "cup" in result.labels and result.class_ids.tolist() == expected["labels"][order].tolist()
    np.testing.assert_allclose(result.boxes, expected["boxes"][order].numpy().clip(0, image.size * 2), atol=0.1)


def test_a_classifier_has_real_names(online):
    online("microsoft/resnet-50")
    assert zoo.load("transformers:microsoft/resnet-50")(PHOTOS[3]).labels[0] == "espresso"


def test_a_segmenter_gives_transformers_own_mask(segformer, tmp_path):
    processor, image = transformers.AutoImageProcessor.from_pretrained(segformer), PHOTOS[2]
    with torch.no_grad():
        outputs = transformers.AutoModelForSemanticSegmentation.from_pretrained(segformer).eval()(
            **processor(image, return_tensors="pt")
        )
    expected = processor.post_process_semantic_segmentation(outputs, [image.size[::-1]])[0].numpy()
    model = zoo.load(f"transformers:{segformer}")
    assert len(np.unique(expected)) > 1 and (model(image).mask == expected).mean() > 0.9999
    with pytest.raises(zoo.ZooError, match="only predicts"):
        zoo.train(model, tmp_path, tmp_path / "run")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mine", "auto_map": {"AutoConfig": "evil.Config"}}, "remote code is never run"),
        ({"backbone": "someone/else"}, "another repository"),
        (None, "no pickle"),
    ],
)
def test_code_pickles_and_other_repositories_are_refused(segformer, tmp_path, change, message):
    put(tmp_path / "config.json", json.dumps(json.loads((segformer / "config.json").read_text()) | (change or {})))
    put(tmp_path / ("model.safetensors" if change else "pytorch_model.bin"), b"")
    put(tmp_path / "evil.py", "raise SystemExit('ran')")
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(f"transformers:{tmp_path}")
