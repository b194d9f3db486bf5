"""Fixtures for the tests of core, the plugins and the demo."""

import json
import os
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import zoo_core
from zoo_core.cli.main import main

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_graph_cache(tmp_path_factory):
    os.environ["ZOO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("ZOO_DATA") or Path(__file__).parent.parent / "shared" / "data").resolve()
    if not folder.is_dir():
        pytest.skip("needs the data sets: set ZOO_DATA")
    return folder


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `zoo` in this process, within the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        lines = [json.loads(line) for line in out.splitlines()] if "--json" in words else None
        return SimpleNamespace(out=out, err=err, lines=lines)

    return run


@pytest.fixture(scope="session")
def online():
    """Skips unless a Hub model is cached or can be fetched."""

    def require(repo):
        from zoo_core.parts.hub_files import download

        try:
            download(repo, ["*.json", "model.safetensors", "README.md"])
        except zoo_core.ZooError as error:
            pytest.skip(str(error))

    return require


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hub on loopback, with the real client pointed at it, an empty cache and the token of the user `me`."""
    from fake_hub import Hub
    from huggingface_hub import constants

    server = Hub()
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    server.cache = tmp_path / "hub-cache"
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.address + "/{repo_id}/resolve/{revision}/{filename}"
    )
    values = {
        "ENDPOINT": server.address,
        "HF_HUB_CACHE": str(server.cache),
        "HF_TOKEN_PATH": str(tmp_path / "no-token"),
    }
    for name, value in (values | {"HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}).items():
        monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_ENDPOINT" if name == "ENDPOINT" else name, str(value))
    monkeypatch.setenv("HF_TOKEN", "hf_me")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def brightness(tmp_path_factory):
    """A folder with the test plugin's task installed in `site`, its data in `set` and a trained model in `run`."""
    from PIL import Image
    from support import ROOT, install, put, run_python

    folder = tmp_path_factory.mktemp("brightness")
    source = (ROOT / "tests" / "brightness_plugin.py").read_text("utf-8")
    install(folder / "site", "zoo-brightness", "brightness", "brightness_plugin", source)
    for level in range(0, 256, 8):
        put(folder / "set" / f"{level}.png", Image.new("RGB", (40, 40), (level,) * 3))
    put(folder / "set" / "values.txt", "".join(f"{level}.png {level / 255}\n" for level in range(0, 256, 8)))
    run_python(
        *["-m", "zoo_core", "train", "brightness", "--data", "set", "--out", "run", "--epochs", "40"],
        cwd=folder,
        PYTHONPATH=folder / "site",
    )
    return folder
