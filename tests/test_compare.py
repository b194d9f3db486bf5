import csv
import json
import re

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from support import ROOT, put, tiny, write_boxes, write_classes

import zoo_core as zoo
from zoo_core.engine.comparison.plan import make_plan, read_comparison
from zoo_core.engine.comparison.results import GainResult
from zoo_core.engine.comparison.runs import resolve
from zoo_core.engine.comparison.statistics import Spread, margin
from zoo_core.engine.training.learner import Learner
from zoo_core.models.network import Network


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setattr("zoo_core.engine.comparison.runs.bench", lambda m, seconds: zoo.bench(m, seconds=0))
    monkeypatch.setattr("zoo_core.models.executor.WORTH_CONVERTING", 10**6)


@pytest.fixture
def steps(monkeypatch):
    """The numbers of the steps taken."""
    taken, original = [], Learner.step

    def step(self, batch, number, *rest):
        taken.append(number)
        return original(self, batch, number, *rest)

    monkeypatch.setattr(Learner, "step", step)
    return taken


def classifier(folder):
    write_classes(folder / "set")
    return put(folder / "tiny.json", json.dumps(tiny("classification", size=32).recipe))


@pytest.mark.parametrize("count", [2, 3, 4, 30])
def test_a_pairs_margin_is_students_paired_interval(count):
    one, other = np.random.default_rng(count).normal(size=(2, count))
    low, high = stats.ttest_rel(one, other).confidence_interval()
    assert margin(one, other) == pytest.approx((high - low) / 2, rel=1e-3)


def test_with_two_seeds_noise_seldom_stands_out_and_a_real_gain_mostly_does():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        rows = random.normal(0, 0.01, (7, 2)) + random.normal(0, 0.05, 2) + np.array([0] * 6 + [0.04])[:, None]
        gains = (GainResult("", "", 0, 0, Spread.of(rows[n] - rows[0]), margin(rows[n], rows[0], rows)) for n in (1, 6))
        verdicts.append([gain.stands_out for gain in gains])
    false, found = np.mean(verdicts, 0)
    assert false <= 0.05 and found > 0.75 and margin([1], [0]) is None


def test_varied_rows_get_a_table_a_plot_and_their_own_checkpoints(cli, tmp_path):
    classifier(tmp_path)
    words = "compare tiny.json --data set --out out --vary train.lr=0,0.01 --seeds 2 --epochs 6 --json"
    (result,) = cli(*words.split()).lines
    still, learning = result["rows"]
    assert (still["name"], still["steps"], learning["steps"]) == ("train.lr=0", 24, 24)
    assert learning["score"]["values"] == [1, 1] and still["score"]["mean"] < 1
    assert result["gains"][0]["gain"]["mean"] == pytest.approx(1 - still["score"]["mean"])
    model = zoo.load(next(tmp_path.glob("out/runs/train-lr-0-01-*/seed-1")))
    assert learning["parameters"] == model.info()["parameters"] and learning["latency_ms"] > 0
    flops = []

    def count(layer, inputs, output):
        flops.append(2 * output.numel() * layer.weight[0].numel())

    for layer in model.network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.register_forward_hook(count)
    model.network(torch.zeros(1, 3, 32, 32))
    assert learning["flops"] == sum(flops)
    assert Image.open(tmp_path / "out" / "plot.png").width > 800 and "±" in (tmp_path / "out/table.md").read_text(
        "utf-8"
    )


def test_it_resumes_where_it_was_stopped_and_refuses_another_comparison(tmp_path, steps, monkeypatch):
    def compare(out, seeds=2, epochs=2):
        return zoo.compare(classifier(tmp_path), tmp_path / "set", out=tmp_path / out, seeds=seeds, epochs=epochs)

    compare("whole")
    counting = Learner.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def stopping(*arguments):
            if len(steps) == 16 + 11:
                raise KeyboardInterrupt
            return counting(*arguments)

        patch.setattr(Learner, "step", stopping)
        compare("broken")
    steps.clear()
    compare("broken")
    assert steps == list(range(1, 8))
    weights = [
        next(tmp_path.glob(f"{name}/runs/*/seed-1/model.safetensors")).read_bytes() for name in ("whole", "broken")
    ]
    assert weights[0] == weights[1]
    assert len(compare("broken", seeds=3).rows[0].score.values) == 3 and len(steps) == 7 + 8
    with pytest.raises(zoo.ZooError, match="not empty"):
        compare("broken", epochs=3)


def test_a_file_shares_trainings_and_keeps_names_as_text(tmp_path, steps):
    write_boxes(tmp_path / "set")
    recipe = tiny("detection", loss__regions=8, head__proposals=8, head__rpn_width=16).recipe
    put(tmp_path / "tiny.json", json.dumps(recipe))
    file = put(
        tmp_path / "plan.yaml",
        """
        {data: set, model: ./tiny.json, epochs: 1, seeds: 1, metric: ap50, set: {train.lr: 1e-3},
         rows: [{name: =1+1}, {name: <b>$x_$猫, set: {postprocessor: soft-nms}}],
         gains: [{name: soft, row: <b>$x_$猫, against: =1+1, condition: noise, claim: "+0.016"}]}
        """,
    )
    comparison = zoo.compare(file, out=tmp_path / "out")
    assert steps == [0, 1] and list(comparison.rows[1].conditions) == ["noise"]
    rows = list(csv.reader((tmp_path / "out" / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows] == ["name", "'=1+1", "<b>$x_$猫"]
    table = (tmp_path / "out" / "table.md").read_text("utf-8")
    assert "<b>" not in table and "+0.016" in table


def test_jobs_run_apart_and_a_failure_spares_the_other_rows(tmp_path):
    rows = [
        {"name": "first"},
        {"name": "timed", "same_time": True},
        {"name": "wild", "set": {"train.lr": 1e12, "train.optimizer": "sgd"}},
    ]
    plan = {"data": "set", "model": str(classifier(tmp_path)), "epochs": 5, "seeds": 1, "rows": rows}
    with pytest.raises(zoo.ZooError, match=r"1 runs failed.*wild, seed 0.*NaN"):
        zoo.compare(put(tmp_path / "plan.json", json.dumps(plan)), out=tmp_path / "out", jobs=2)
    first, timed = json.loads((tmp_path / "out" / "results.json").read_text())["rows"]
    command = zoo.load(next(tmp_path.glob("out/runs/timed-*/seed-0"))).config.provenance.commands[-1]
    assert (first["steps"], timed["name"]) == (20, "timed") and f"--minutes {first['seconds'] / 60}" in command


def test_without_a_val_split_only_the_held_out_pictures_are_scored(tmp_path, monkeypatch):
    recipe, seen = classifier(tmp_path), []
    monkeypatch.setattr("zoo_core.engine.evaluate._seen", lambda item, condition: seen.append(item.path) or item.path)
    zoo.compare(recipe, tmp_path / "set" / "train", out=tmp_path / "out", seeds=1, epochs=1)
    trained_on, _ = tiny("classification").task.read(tmp_path / "set" / "train").for_training()
    assert len(seen) == 16 - len(trained_on) == 3 and not {item.path for item in trained_on} & set(seen)


def test_parts_that_rows_share_start_from_the_same_weights():
    def head(**changes):
        recipe = zoo.create("awf-yolov4-lite", **changes).recipe
        torch.manual_seed(0)
        return Network(recipe, 2).head.state_dict()

    torch.testing.assert_close(head(), head(modifiers__awf=False), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tiny.json", "--data"),
        ("tiny.json --data set --vary lr", "KEY=A,B"),
        ("tiny.json --data set --vary head.dropout=0,7", "In the row 'head.dropout=7'"),
        ("tiny.json unet --data set", "different tasks"),
        ("tiny.json tiny.json --data set", "Two rows"),
        ("tiny.json --data set --seeds 0", "seeds"),
    ],
)
def test_a_mistake_shows_before_anything_is_trained(cli, tmp_path, words, message):
    classifier(tmp_path)
    assert message in cli("compare", *words.split(), "--out", "out", status=1).err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("plugins/*/comparison*.yaml")), ids=lambda f: f"{f.parent.name}/{f.stem}"
)
def test_each_papers_comparison_builds_and_its_readme_has_its_rows(file):
    plan = make_plan(read_comparison(file))
    variants = resolve(plan, zoo.create(plan.model, **plan.set), None)
    assert len({(variant.training, variant.scoring) for variant in variants}) == len(plan.rows)
    readme = (file.parent / "README.md").read_text("utf-8")
    assert all(f"| {gain.name} | {gain.claim} |" in readme for gain in plan.gains)


def test_the_manuals_comparison_file_builds(tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "comparing.md").read_text("utf-8"), re.DOTALL)
    plan = make_plan(read_comparison(put(tmp_path / "plan.yaml", text)))
    variants = resolve(plan, zoo.create(plan.model), None)
    assert plan.data == str(tmp_path / "cells") and [v.conditions for v in variants] == [["noise"], ["noise"], []]
