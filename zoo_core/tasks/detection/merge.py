"""Joins the boxes of many views, so that each object is found once and whole, whatever the post-processor."""

from collections.abc import Sequence

import numpy as np

from zoo_core.media import sphere
from zoo_core.media.views import Cameras, Layout, Tiles
from zoo_core.parts.postprocessors.candidates import BoxCandidates, box_iou

_EDGE = 0.015  # of a view: a box this near its border is taken to be cut by it
_LEAST_SCORE = 0.05
_SLACK = 0.05  # of a box: how far a cut piece of the same object may stick out of it
_NEVER_WHOLE = 0.75  # times the score of what no view has seen whole
_JOINABLE = 0.25  # the least score of a piece that may enlarge another
_MOST_ROLL = np.radians(65)  # some view sees every direction more upright than this


def patch_iou(patch: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `box_iou`, for patches of a sphere."""
    boxes = sphere.seen_from(sphere.patch_axes(patch[None]), sphere.direction(others[0], others[1]), others[2:4].T)
    return box_iou(sphere.own_boxes(patch[None])[0], boxes.T)


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def _best(found: BoxCandidates, most: int) -> BoxCandidates:
    likely = np.flatnonzero(found.scores >= _LEAST_SCORE)
    return found[likely[np.argsort(-found.scores[likely], kind="stable")[:most]]]


class _Sightings:
    """Every view's candidates in one list. `boxes` are each in a flat frame, in which `pairs` gives the others."""

    boxes: np.ndarray
    cut: np.ndarray  # by its view's border
    quality: np.ndarray | float = 1.0  # of the view of it
    neighbours: np.ndarray  # [views, views]
    one_scale = False  # whether all views see things about equally large

    def __init__(self, views: Sequence[BoxCandidates]) -> None:
        self.view = np.repeat(np.arange(len(views)), [len(view.scores) for view in views])
        self.boxes = np.concatenate([view.boxes for view in views])
        self.scores = np.concatenate([view.scores for view in views])
        self.class_ids = np.concatenate([view.class_ids for view in views])

    def pairs(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The indices of the pairs that may touch, and the second's box in the first's frame."""
        raise NotImplementedError

    def least_iou(self, a: np.ndarray, b: np.ndarray) -> np.ndarray | float:
        """For two sightings to be one object."""
        return 0.5


class _InTiles(_Sightings):
    def __init__(self, tiles: Tiles, views: Sequence[BoxCandidates]) -> None:
        views, windows = list(views), np.array(tiles.windows, np.float32)
        if tiles.overview:  # it is there for what no tile can hold
            views[-1] = views[-1][(views[-1].boxes[:, 2:] - views[-1].boxes[:, :2]).max(1) > tiles.tile / 2]
        super().__init__([_best(view, 400) for view in views])
        window = windows[self.view]
        self.boxes = self.boxes + np.tile(window[:, :2], 2)
        self.cut = ((np.abs(self.boxes - window) < _EDGE * tiles.tile) & (window != (0, 0, *tiles.size))).any(1)
        self.neighbours = np.array([_shared(window, windows) > 0 for window in windows])

    def pairs(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hull = np.concatenate([self.boxes[own, :2].min(0), self.boxes[own, 2:].max(0)])
        others = others[_shared(hull, self.boxes[others]) > 0]
        a, b = np.nonzero(_shared(self.boxes[own, None], self.boxes[others]))
        return own[a], others[b], self.boxes[others[b]]


class _OnSphere(_Sightings):
    one_scale = True

    def __init__(self, cameras: Cameras, views: Sequence[BoxCandidates]) -> None:
        super().__init__([_best(view, 150) for view in views])
        self.cut = (np.minimum(self.boxes, cameras.side - self.boxes) < _EDGE * cameras.side).any(1)
        rays = cameras.rays(self.view, sphere.rim(self.boxes, 2)[:, 1::2].astype(np.float32))
        top, right, bottom, left = (rays / np.linalg.norm(rays, axis=-1, keepdims=True)).transpose(1, 0, 2)
        sizes = 2 * np.arcsin(np.linalg.norm([right - left, top - bottom], axis=-1).T / 2)
        patches = sphere.patches_at(top + right + bottom + left, sizes, cameras.axes[self.view, 1])
        self.frames, self.boxes = sphere.patch_axes(patches), sphere.own_boxes(patches)
        self.scores = self.scores * (1 - (patches[:, 4] / _MOST_ROLL) ** 4).clip(0)  # things stand upright
        self.quality = (self.frames[:, 2] * cameras.axes[self.view, 2]).sum(1) ** 2
        self.neighbours = cameras.axes[:, 2] @ cameras.axes[:, 2].T > 0.25
        self.radius = np.hypot(*sizes.T) / 2

    def pairs(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        reach = np.cos(np.maximum(self.radius[own, None], self.radius[others]) * np.float32(1.3))
        a, b = np.nonzero(self.frames[own, 2] @ self.frames[others, 2].T > reach)
        a, b = own[a], others[b]
        return a, b, sphere.seen_from(self.frames[a], self.frames[b, 2], 2 * self.boxes[b, 2:])

    def least_iou(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Views that are turned against each other draw different boxes around one thing."""
        return np.where((self.frames[a, 1] * self.frames[b, 1]).sum(1) < 0.9, 0.35, 0.5)


def _settle(seen: _Sightings) -> tuple[np.ndarray, np.ndarray]:
    """Which sightings stay, and their boxes, which grow where cut pieces join."""
    rank = seen.scores.astype(float) * seen.quality * np.where(seen.cut, 0.5, 1) * (1 + 1e-9 * seen.view)  # no ties
    kept, grown, sizes = seen.scores >= _LEAST_SCORE, seen.boxes.copy(), seen.boxes[:, 2:] - seen.boxes[:, :2]
    around, area = seen.boxes + _SLACK * np.concatenate([-sizes, sizes], 1), sizes.prod(1)
    present = np.flatnonzero(kept)
    for view in np.unique(seen.view[present]):
        own = seen.view[present] == view
        a, b, theirs = seen.pairs(present[own], present[seen.neighbours[view, seen.view[present]] & ~own])
        shared, outranks, alike = (
            _shared(seen.boxes[a], theirs),
            rank[a] > rank[b],
            seen.class_ids[a] == seen.class_ids[b],
        )
        same = alike & (shared > seen.least_iou(a, b) * (area[a] + area[b] - shared))
        confirmed = np.zeros(len(kept), bool)
        confirmed[b[same & (seen.scores[a] > 0.7 * seen.scores[b])]] = True
        # A view that sees part of a person may take the head for one, where the view that sees all does not.
        limb = seen.one_scale & alike & ~seen.cut[a] & ~confirmed[b] & (area[b] > 0.05 * area[a])
        inside = (seen.cut[b] | limb) & (_shared(around[a], theirs) > 0.7 * area[b])
        pieces = outranks & alike & seen.cut[a] & seen.cut[b] & (shared > 0.3 * np.minimum(area[a], area[b]))
        pieces &= seen.scores[b] > np.maximum(_JOINABLE, 0.6 * seen.scores[a])
        kept[b[outranks & (same | inside | pieces)]] = False
        np.minimum.at(grown[:, :2], a[pieces], theirs[pieces, :2])
        np.maximum.at(grown[:, 2:], a[pieces], theirs[pieces, 2:])
    return kept, grown


def merge_boxes(layout: Layout, views: Sequence[BoxCandidates]) -> BoxCandidates:
    seen = _InTiles(layout, views) if isinstance(layout, Tiles) else _OnSphere(layout, views)
    kept, boxes = _settle(seen)
    scores = np.where(seen.cut, _NEVER_WHOLE * seen.scores, seen.scores)
    if isinstance(seen, _OnSphere):
        patches = sphere.from_own_boxes(seen.frames, boxes)
        return BoxCandidates(patches, scores, seen.class_ids, patch_iou, len(views), layout.size)[kept]
    return BoxCandidates(boxes, scores, seen.class_ids, box_iou, len(views))[kept]
