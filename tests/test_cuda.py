"""Skipped without a CUDA device."""

import numpy as np
import pytest
import torch
from support import WRITERS, tiny, write_boxes, write_clips, write_masks

import zoo_core as zoo

TEACHER = "timm:mobilenetv3_large_100.ra_in1k"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("name", ["awf-yolov4", "aodnet", "classroom-seg", "classroom-scene", "densenet3d"])
def test_cuda_gives_the_cpus_result(name):
    picture = zoo.sample_pictures()[0]
    cpu, cuda = (zoo.load(name, device=device, runtime="torch")(picture) for device in ("cpu", "cuda"))
    if hasattr(cpu, "mask"):
        assert (cpu.mask != cuda.mask).mean() < 0.005
    else:
        np.testing.assert_allclose(cuda.scores, cpu.scores, atol=0.005)
        np.testing.assert_allclose(getattr(cuda, "boxes", 0), getattr(cpu, "boxes", 0), atol=1)


@pytest.mark.parametrize("task", WRITERS)
def test_what_cuda_trains_and_resumes_scores_alike_on_a_cpu(task, tmp_path):
    data, model = WRITERS[task](tmp_path / "set"), tiny(task, device="cuda", train__precision="auto")
    zoo.train(model, data, tmp_path / "run", epochs=5)
    trained = zoo.train(model, data, tmp_path / "run", epochs=30, resume=True)
    cuda, cpu = (zoo.evaluate(zoo.load(tmp_path / "run", device=d, runtime="torch"), data) for d in ("cuda", "cpu"))
    assert cuda.metrics == pytest.approx(cpu.metrics, abs=0.02) and cpu.metrics[trained.task.main_metric] > 0.1


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((name, write_boxes) for name in ("awf-yolov4-csp53", "aodnet-r50", "faster-rcnn-fpn", "ssd")),
        *(("classroom-seg-r50", write_masks), ("unet", write_masks)),
        *(("densenet3d-121", write_clips), ("unet3d", write_clips)),
    ],
)
def test_the_full_size_models_train_with_a_teacher(name, write, tmp_path):
    model = zoo.create(name, device="cuda", size=96, train__pretrained=False)
    trained = zoo.train(model, write(tmp_path / "set"), tmp_path / "run", epochs=1, teacher=TEACHER)
    assert all(tensor.isfinite().all() for tensor in trained.network.state_dict().values())
