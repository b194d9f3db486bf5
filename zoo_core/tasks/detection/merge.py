"""Joins the boxes of many views, so that each object is found once and whole, whatever the post-processor."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo_core.media import sphere
from zoo_core.media.views import Cameras, Layout, Tiles
from zoo_core.parts.postprocessors.candidates import BoxCandidates, box_iou
from zoo_core.tasks.detection.labels import Boxes

_EDGE = 0.015  # of a view: a box this near its border is taken to be cut by it
_LEAST_SCORE, _PER_VIEW = 0.02, 400
_SLACK = 0.05  # of a box: how far a cut piece of the same object may stick out of it
_NEVER_WHOLE = 0.75  # times the score of what no view has seen whole
_JOINABLE = 0.25  # the least score of a piece that may enlarge another


@dataclass
class _View:
    found: BoxCandidates  # in the picture's pixels, or as patches of the sphere
    cut: np.ndarray  # [N]
    rank: np.ndarray  # [N] which of two sightings stays
    dropped: np.ndarray
    extent: np.ndarray  # [N, 4] in each box's own frame; it grows as pieces join
    is_camera: bool = False


def patch_iou(patch: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `box_iou`, for patches of a sphere."""
    return box_iou(np.concatenate([-patch[2:], patch[2:]]) / 2, sphere.seen_from(patch[None], others.T)[0].T)


def _view(found: BoxCandidates, cut: np.ndarray, centrality: np.ndarray | float, extent: np.ndarray) -> _View:
    return _View(found, cut, found.scores * centrality * np.where(cut, 0.5, 1), np.zeros(len(cut), bool), extent.copy())


def _tile_view(tiles: Tiles, index: int, found: BoxCandidates) -> _View:
    window = np.array(tiles.windows[index], np.float32)
    if tiles.overview and index == len(tiles.windows) - 1:  # it is there for what no tile can hold
        found = found[(found.boxes[:, 2:] - found.boxes[:, :2]).max(1) > tiles.tile / 2]
    found.boxes = found.boxes + np.tile(window[:2], 2)
    inner = window != (0, 0, *tiles.size)
    return _view(found, ((np.abs(found.boxes - window) < _EDGE * tiles.tile) & inner).any(1), 1.0, found.boxes)


def _camera_view(cameras: Cameras, index: int, found: BoxCandidates) -> _View:
    cut = (np.minimum(found.boxes, cameras.side - found.boxes) < _EDGE * cameras.side).any(1)
    rays = cameras.rays(index, sphere.rim(found.boxes, 2)[:, 1::2].astype(np.float32))  # the middle of each side
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    centres = np.stack([*sphere.angles(rays.sum(1)), *np.zeros((2, len(rays)), np.float32)], 1)
    seen = np.stack(sphere.angles(rays @ sphere.axes(centres[:, 0], centres[:, 1]).transpose(0, 2, 1)), -1)
    found.boxes = sphere.from_own_view(centres, np.concatenate([seen.min(1), seen.max(1)], 1)).astype(np.float32)
    centrality = (sphere.direction(found.boxes[:, 0], found.boxes[:, 1]) @ cameras.axes[index, 2]) ** 2
    view = _view(found, cut, centrality, np.concatenate([-found.boxes[:, 2:], found.boxes[:, 2:]], 1) / 2)
    return replace(view, is_camera=True)


def _neighbours(layout: Layout) -> Iterator[tuple[int, int]]:
    if isinstance(layout, Cameras):
        near = layout.axes[:, 2] @ layout.axes[:, 2].T > -0.1
        yield from ((a, b) for a, b in itertools.permutations(range(len(near)), 2) if near[a, b])
        return
    windows = np.array(layout.windows)
    for a, window in enumerate(windows):
        touching = ((windows[:, :2] < window[2:]) & (windows[:, 2:] > window[:2])).all(1)
        yield from ((a, b) for b in np.flatnonzero(touching).tolist() if b != a)


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return width.clip(0) * height.clip(0)


def _meet(
    own: _View, other: _View, seen_from: Callable[[np.ndarray, np.ndarray], np.ndarray], frames: np.ndarray
) -> None:
    """Drops the other view's lesser sightings of this view's objects, and lets cut pieces grow by them."""
    margin = (frames[:, 2:] - frames[:, :2]) * _SLACK
    theirs, around = seen_from(own.found.boxes, other.found.boxes), frames + np.concatenate([-margin, margin], 1)
    nearby = _shared(around[:, None], theirs)
    a, b = np.nonzero(nearby > 0)
    theirs = np.broadcast_to(theirs, (*nearby.shape, 4))[a, b]
    shared = _shared(frames[a], theirs)
    our_area, their_area = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (frames[a], theirs))
    alike = own.found.class_ids[a] == other.found.class_ids[b]
    same, outranks = alike & (shared > 0.5 * (our_area + their_area - shared)), own.rank[a] > other.rank[b]
    confirmed = np.zeros(len(other.rank), bool)
    confirmed[b[same & (own.found.scores[a] > 0.7 * other.found.scores[b])]] = True
    # A view that sees only part of an object may take a head for a person, where the view that sees it whole does not.
    limb = own.is_camera & alike & ~own.cut[a] & ~confirmed[b] & (their_area > 0.05 * our_area)
    inside = (other.cut[b] | limb) & (nearby[a, b] > 0.7 * their_area)
    pieces = outranks & alike & own.cut[a] & other.cut[b] & (shared > 0.3 * np.minimum(our_area, their_area))
    pieces &= other.found.scores[b] > np.maximum(_JOINABLE, 0.6 * own.found.scores[a])
    other.dropped[b[outranks & (same | inside | pieces)]] = True
    np.minimum.at(own.extent[:, :2], a[pieces], theirs[pieces, :2])
    np.maximum.at(own.extent[:, 2:], a[pieces], theirs[pieces, 2:])


def merge_boxes(layout: Layout, sightings: Sequence[BoxCandidates]) -> BoxCandidates:
    views = []
    for index, found in enumerate(sightings):
        best = np.argsort(-found.scores, kind="stable")[:_PER_VIEW]
        found = found[best[found.scores[best] >= _LEAST_SCORE]]
        views.append(
            _camera_view(layout, index, found) if isinstance(layout, Cameras) else _tile_view(layout, index, found)
        )
        views[-1].rank = views[-1].rank.astype(float) * (1 + 1e-9 * index)  # no ties between views
    on_sphere, frames = isinstance(layout, Cameras), [view.extent.copy() for view in views]
    for a, b in _neighbours(layout):
        if len(views[a].rank) and len(views[b].rank):
            _meet(views[a], views[b], sphere.seen_from if on_sphere else lambda _, others: others[None], frames[a])
    boxes = [sphere.from_own_view(view.found.boxes, view.extent) if on_sphere else view.extent for view in views]
    merged = BoxCandidates(
        np.concatenate(boxes).astype(np.float32),
        np.concatenate([view.found.scores * np.where(view.cut, _NEVER_WHOLE, 1) for view in views], dtype=np.float32),
        np.concatenate([view.found.class_ids for view in views]),
        patch_iou if on_sphere else box_iou,
        len(views),
        layout.size if on_sphere else None,
    )
    return merged[~np.concatenate([view.dropped for view in views])]


def cut_boxes(layout: Layout, target: Boxes) -> Iterator[Boxes]:
    """The labels of each view. A box that a view shows less than half of is ignored there."""
    if isinstance(layout, Tiles):
        moved = [(target.boxes - (x0, y0) * 2, (x1 - x0, y1 - y0)) for x0, y0, x1, y1 in layout.windows]
    else:
        middles = sphere.rim(target.boxes, 2)[:, 1::2]
        rays = sphere.from_pixels(middles[..., 0], middles[..., 1], layout.size)
        points = (layout.project(index, rays) * layout.side for index in range(len(layout.axes)))
        moved = [(np.concatenate([p.min(1), p.max(1)], 1), (layout.side, layout.side)) for p in points]
    for boxes, size in moved:
        shown = boxes.clip(0, size * 2)
        share = (shown[:, 2:] - shown[:, :2]).prod(1) / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + 1e-9)
        kept = share > 0.05
        yield Boxes(
            shown[kept].astype(np.float32), target.class_ids[kept], (target.ignored | (share < 0.5))[kept], size
        )
