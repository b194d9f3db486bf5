"""Pieces of the page that several tabs use."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr

import zoo_core as zoo

_PANNELLUM = Path(__file__).parent / "pannellum"


def note(text: str, is_error: bool = False) -> str:
    return f'<p class="note{" error" * is_error}">{html.escape(text)}</p>'


def sentence(error: Exception, *paths: str | None) -> str:
    """An error's message, without the server's folders."""
    text = str(error)
    for path in filter(None, paths):
        text = text.replace(path, Path(path).name)
    return re.sub(r"(?<![\w:.])(?:[A-Za-z]:)?(?:[/\\][\w.@-]+)+[/\\]", "", text)


@contextmanager
def as_api_error(*paths: str | None) -> Iterator[None]:
    try:
        yield
    except zoo.ZooError as error:
        raise gr.Error(html.escape(sentence(error, *paths), quote=False), print_exception=False) from None


def table(rows: list[dict[str, Any]], most: int = 300) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(f"{item:.0f}" if isinstance(item, float) else str(item) for item in value)
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    if not rows:
        return ""
    header = "".join(f"<th>{html.escape(key)}</th>" for key in rows[0])
    body = ("".join(f"<td>{html.escape(cell(value))}</td>" for value in row.values()) for row in rows[:most])
    return f'<div class="rows"><table><tr>{header}</tr>{"".join(f"<tr>{row}</tr>" for row in body)}</table></div>'


def sphere_viewer(panorama: Path | None) -> str:
    """Pannellum in a frame of its own, with its code from this package."""
    if panorama is None:
        return ""
    style, script = ((_PANNELLUM / name).read_text("utf-8") for name in ("pannellum.css", "pannellum.js"))
    address = f"gradio_api/file={quote(panorama.as_posix())}"
    options = json.dumps({"panorama": address, "autoLoad": True, "ignoreGPanoXMP": True})
    page = (
        f"<!doctype html><style>{style} html, body, #view {{ height: 100%; margin: 0 }}</style><div id=view></div>"
        f"<script>{script}</script><script>viewer = pannellum.viewer('view', {options})</script>"
    )
    return f'<iframe class="sphere" title="Drag to look around" allowfullscreen srcdoc="{html.escape(page)}"></iframe>'


def uploads_only(component: Any, raw: bool = True) -> Any:
    """Gradio would download a URL sent in place of a file, and decode the file itself. This does neither."""
    to_cache = component.async_move_resource_to_block_cache

    async def local_only(path: Any) -> Any:
        if re.match(r"\w\w+://", str(path)):
            raise gr.Error("Upload a file: the demo fetches no address.", print_exception=False)
        return await to_cache(path)

    component.async_move_resource_to_block_cache = local_only
    if raw:
        component.preprocess = lambda payload: payload and payload.path
    return component


def control(name: str, option: Any) -> Any:
    """A slider, a choice or a tick box for one of a post-processor's options; None if it has no such form."""
    label, value = name.replace("_", " ").capitalize().replace("Iou", "IoU").replace(" iou", " IoU"), option.default
    if option.choices:
        return gr.Radio(list(option.choices), value=value, label=label, interactive=True)
    if isinstance(value, bool):
        return gr.Checkbox(value, label=label, interactive=True)
    if isinstance(value, int | float) and option.range:
        whole = isinstance(value, int)
        top = min(option.range.high, 4 * max(value, 5)) if whole else option.range.high
        return gr.Slider(option.range.low, top, value, step=1 if whole else 0.01, label=label, interactive=True)
    return gr.Number(value, label=label, interactive=True) if isinstance(value, int | float) else None
