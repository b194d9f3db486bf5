import json

import pytest
from support import install, run_python

from zoo_core import ZooError
from zoo_core.registry import KINDS, entries, find
from zoo_core.testing import conformance

test_conformance = conformance("core")

NECK = """
from zoo_core.registry import Entry, hookimpl
@hookimpl
def zoo_necks():
    return [Entry("twin", "A neck", "zoo_core.parts.necks.fpn:FPN")]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install(site, "zoo-one", "one", "plugin_one", NECK)
    install(site, "zoo-two", "two", "plugin_two", NECK)
    install(site, "zoo-usurper", "one", "plugin_usurper", NECK)
    install(site, "zoo-broken", "broken", "plugin_broken", "raise RuntimeError('no driver')")
    install(site, "zoo-half", "half", "plugin_half", NECK + "@hookimpl\ndef zoo_heads():\n    return 1 / 0")
    install(site, "zoo-typo", "typo", "plugin_typo", NECK.replace("zoo_necks", "zoo_neks"))
    return site


def test_each_broken_plugin_costs_one_warning_and_offers_nothing(site):
    done = run_python("-m", "zoo_core", "list", "necks", "--json", PYTHONPATH=site)
    assert [row["plugin"] for row in json.loads(done.stdout) if row["name"] == "twin"] == ["one", "two"]
    warnings = done.stderr.splitlines()
    assert len(warnings) == 4
    for warning, cause in zip(
        warnings, ["no driver", "ZeroDivisionError", "taken by zoo-one", "zoo_neks"], strict=True
    ):
        assert cause in warning


def test_plugins_shows_the_traceback(site):
    out = run_python("-m", "zoo_core", "plugins", PYTHONPATH=site).stdout
    assert "BROKEN" in out and "plugin_broken.py" in out and "RuntimeError: no driver" in out


def test_a_shared_name_needs_its_plugin(site):
    code = "from zoo_core.registry import find; print(find('necks', 'two/twin').full_name); find('necks', 'twin')"
    done = run_python("-c", code, PYTHONPATH=site, check=False)
    assert done.stdout == "two/twin\n" and "Use one of: one/twin, two/twin" in done.stderr


def test_listing_imports_no_heavy_library():
    done = run_python("-X", "importtime", "-m", "zoo_core", "list")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "awf-yolov4" in done.stdout and "pluggy" in imported and not imported & {"torch", "numpy", "PIL"}


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ZooError, match="Did you mean soft-nms"):
        find("postprocessors", "softnms")
    with pytest.raises(ZooError, match="Did you mean necks"):
        entries("neck")


def test_a_family_takes_any_variant():
    assert find("backbones", "timm:resnet18.a1_in1k").full_name == "core/timm:resnet18.a1_in1k"


@pytest.mark.parametrize("kind", KINDS)
def test_every_hook_is_used_listed_and_documented(kind, cli, request):
    rows = cli("list", kind, "--json").lines[0]
    assert rows and all(row["name"] and row["plugin"] for row in rows)
    assert f"`zoo_{kind}`" in (request.config.rootpath / "docs" / "plugins.md").read_text("utf-8")
