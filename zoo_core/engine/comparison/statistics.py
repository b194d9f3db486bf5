"""Whether a gain stands out from the differences between seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def student_factor(freedom: int, confidence: float = 0.95) -> float:
    """Student's two-sided t. With t = sqrt(freedom) tan(a), the density of a is cos(a) ** (freedom - 1)."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(confidence * mass[-1], mass, edges[1:])))


@dataclass
class Spread:
    values: list[float]  # one for each seed
    mean: float
    deviation: float | None  # None with one seed
    margin: float | None  # half of the mean's 95% confidence interval

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        if len(values) < 2:
            return cls(list(values), values[0], None, None)
        deviation = float(np.std(values, ddof=1))
        margin = student_factor(len(values) - 1) * deviation / len(values) ** 0.5
        return cls(list(values), float(np.mean(values)), deviation, margin)

    @property
    def verdict(self) -> str:
        """Of differences, paired by seed."""
        if self.margin is None:
            return "needs two seeds"
        return "no" if abs(self.mean) <= self.margin else "yes, better" if self.mean > 0 else "yes, worse"

    def text(self, sign: str = "") -> str:
        return f"{self.mean:{sign}.3f}" + ("" if self.deviation is None else f" ± {self.deviation:.3f}")
