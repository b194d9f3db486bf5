"""The models on offer. A visitor sends only their labels, so can never name a path or a repository."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import zoo_core as zoo

LOADED_MODELS = 6


@dataclass(frozen=True)
class Offer:
    reference: str
    summary: str
    examples: list[Path]


def _examples(names: Sequence[Path | str] = ()) -> list[Path]:
    samples = {path.stem: path for path in zoo.sample_pictures()}
    return [samples.get(str(name), Path(name)) for name in names] or list(samples.values())


class Catalogue:
    def __init__(self, extra: Sequence[str] = (), device: str = "auto") -> None:
        self.offers: dict[str, Offer] = {}
        self._lock = threading.Lock()
        self._load = lru_cache(LOADED_MODELS)(lambda reference: zoo.load(reference, device=device))
        for reference in extra:  # the host's own: a fault in one stops the start
            self._load(reference).require_trained()
            name = Path(reference).resolve().name if Path(reference).is_dir() else reference
            self.offers[f"{name} ({len(self.offers) + 1})" if name in self.offers else name] = Offer(
                reference, "", _examples()
            )
        registered, seen = zoo.entries("models"), set()
        for entry in sorted(registered, key=lambda entry: entry.published):
            usable = (entry.weights and entry.weights not in seen) or (entry.published and not entry.name.endswith(":"))
            if usable:  # several names for the same weights are offered once
                seen.add(entry.weights)
                unique = sum(other.name == entry.name for other in registered) == 1
                offer = Offer(entry.full_name, entry.summary, _examples(entry.examples))
                self.offers.setdefault(entry.name if unique else entry.full_name, offer)
        if not self.offers:
            raise zoo.ZooError("No installed model has weights. Install a plugin, or name one: zoo demo MODEL")

    def offer(self, label: object) -> Offer:
        if not isinstance(label, str) or label not in self.offers:
            raise zoo.ZooError("Choose one of the offered models.")
        return self.offers[label]

    def model(self, label: object) -> zoo.Model:
        reference = self.offer(label).reference
        with self._lock:
            return self._load(reference)
