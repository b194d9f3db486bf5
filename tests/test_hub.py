import json
import re
import shutil

import pytest
from fake_hub import Repo
from support import install, put, run_python, scene, tiny, with_random_weights, write_classes

import zoo_core as zoo

IMAGE = scene(0)[0]


@pytest.fixture
def model():
    return with_random_weights(tiny("classification"))


def test_train_push_and_load_give_the_same_result(hub, cli, tmp_path):
    trained = zoo.train(tiny("classification"), write_classes(tmp_path / "set"), tmp_path / "run", epochs=1)
    assert cli("push", tmp_path / "run", "me/colours").out.strip() == f"{hub.address}/me/colours"
    repo = hub.repos["me/colours"]
    _, files = repo.commits.values()
    assert repo.private and sorted(files) == ["README.md", "config.json", "model.safetensors"]
    assert not hub.cache.exists() and zoo.load("hf:me/colours")(IMAGE).to_dict() == trained(IMAGE).to_dict()
    card = files["README.md"].decode()
    assert str(tmp_path) not in card + files["config.json"].decode()
    put(tmp_path / "picture.jpg", IMAGE)
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1])
    assert (tmp_path / "result.jpg").exists()


def test_an_upload_that_fails_half_way_changes_nothing(hub, model):
    model.push("me/m")
    before, hub.uploads_fail = dict(hub.repos["me/m"].commits), True
    with pytest.raises(zoo.ZooError, match="me/m"):
        with_random_weights(tiny("classification"), ["x", "y"]).push("me/m")
    assert hub.repos["me/m"].commits == before and zoo.load("hf:me/m").classes == model.classes


def test_revisions_and_the_cache_when_offline(hub, model):
    model.push("me/m")
    with_random_weights(tiny("classification"), ["x", "y"]).push("me/m")
    assert [zoo.load(f"hf:me/m{at}").classes for at in (f"@{1:040x}", "")] == [["a", "b", "c"], ["x", "y"]]
    hub.shutdown(), hub.server_close()
    assert zoo.load("hf:me/m").classes == ["x", "y"] and zoo.load("awf-yolov4").trained
    shutil.rmtree(hub.cache)
    with pytest.raises(zoo.ZooError, match=r"cannot be reached.*not in the cache"):
        zoo.load("hf:me/m")


def test_nothing_is_public_unless_asked(hub, model):
    hub.repos["me/open"] = Repo(private=False)
    with pytest.raises(zoo.ZooError, match="is public, so nothing was uploaded"):
        model.push("me/open")
    assert len(hub.repos["me/open"].commits) == 1
    model.push("me/m"), model.push("me/m", public=True)
    assert not hub.repos["me/m"].private


def test_each_failure_has_its_own_message(hub, model, monkeypatch):
    hub.repos["other/llm"] = Repo(
        False, {"1" * 40: {"config.json": b'{"model_type": "gpt2"}', "model.safetensors": b"x"}}
    )
    for action, message in [
        (lambda: model.push("other/m"), "no right"),
        (lambda: zoo.load("hf:me/missing"), "no repository me/missing"),
        (lambda: zoo.load("hf:other/llm"), "not a zoo model"),
        (lambda: zoo.load("hf:other/llm@v9"), "no such revision"),
        (lambda: zoo.load("hf:../../etc"), "does not name a Hub repository"),
        (lambda: monkeypatch.delenv("HF_TOKEN") or model.push("me/m"), "needs a Hugging Face token"),
        (lambda: zoo.load("hf:me/private"), "there is no token"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            action()
    assert not list(hub.cache.rglob("*.safetensors"))


def test_a_plugin_can_name_a_repository_for_its_weights(hub, model, tmp_path):
    model.push("me/m")
    source = "from zoo_core.registry import *\n@hookimpl\n"
    source += "def zoo_models(): return [Entry('remote', 'On the Hub', weights='hf:me/m@main')]"
    site = install(tmp_path / "site", "zoo-remote", "remote", "remote_plugin", source)
    picture = put(tmp_path / "x.png", IMAGE)
    line = json.loads(run_python("-m", "zoo_core", "predict", "remote", picture, "--json", PYTHONPATH=site).stdout)
    assert [row["label"] for row in line["labels"]] == model(IMAGE).labels
