import json
import re

import pytest
from support import ROOT, run_python, write_classes

import zoo_core as zoo

NEW_TASK = """
import zoo_core as zoo
from zoo_core.registry import find
from zoo_core.testing import check_entry
import pathlib, sys
check_entry("models", find("models", "brightness"), pathlib.Path(sys.argv[1]))
assert zoo.survey("set").task == "regression"
assert zoo.evaluate("./run", "set").metrics["closeness"] > 0.9
zoo.load("./run").push("me/brightness")
assert abs(zoo.load("hf:me/brightness")("set/200.png", scale=255).value - 200) < 30
"""


def test_a_plugin_adds_a_whole_task(brightness, hub, tmp_path):
    run_python("-c", NEW_TASK, tmp_path, cwd=brightness, PYTHONPATH=brightness / "site")
    done = run_python(
        *["-m", "zoo_core", "predict", "run", "set/8.png", "--json", "--out"],
        tmp_path,
        cwd=brightness,
        PYTHONPATH=brightness / "site",
    )
    assert json.loads(done.stdout)["value"] < 0.2
    with pytest.raises(zoo.ZooError, match="distribution zoo-brightness"):
        zoo.load(brightness / "run")


def test_the_tutorial_goes_from_nothing_to_a_published_model(cli, hub, tmp_path):
    tutorial = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL)
    cli(*re.search(r"^zoo (new-plugin .*)$", tutorial, re.MULTILINE)[1].split())
    pip = [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--upgrade",
        "--target",
        "site",
        "./my-paper",
    ]
    site = {"cwd": tmp_path, "PYTHONPATH": tmp_path / "site"}
    run_python(*pip, **site)
    assert "2 passed" in run_python("-m", "pytest", "my-paper", **site).stdout

    for block in blocks[:-1]:
        with (tmp_path / re.match(r"# (\S+)", block)[1]).open("a") as file:
            file.write(f"\n\n{block}")
    run_python(*pip, **site)
    assert "3 passed" in run_python("-m", "pytest", "my-paper", **site).stdout
    write_classes(tmp_path / "pictures")
    quick = (
        blocks[-1]
        .replace("minutes=2", "epochs=1")
        .replace('create("my-paper"', 'create("my-paper", size=64, train__pretrained=False')
    )
    run_python("-c", quick, **site)
    assert b"my_paper/peak" in list(hub.repos["me/my-paper"].commits.values())[-1]["config.json"]


@pytest.mark.parametrize("name", ["../up", "two words", "aodnet", "core", "1st"])
def test_a_bad_plugin_name_is_refused(cli, tmp_path, name):
    assert name in cli("new-plugin", name, status=1).err and not list(tmp_path.iterdir())
