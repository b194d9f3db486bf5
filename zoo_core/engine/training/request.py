"""What a user asked of a run, and how its card records that."""

import itertools
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo_core.engine.data import DataPath, data_name
from zoo_core.messages import ZooError, say
from zoo_core.models.checkpoint import DataCredit, Provenance
from zoo_core.models.model import Model


@dataclass
class Request:
    model: Model
    data: Sequence[DataPath]
    out: Path
    minutes: float | None
    epochs: int | None
    seed: int
    fraction: float
    teacher: str | None
    lender: Model | None  # of its backbone's weights
    validate: bool

    def command(self) -> str:
        """With folders by their names alone."""
        flags = {"out": self.out.resolve().name, "minutes": self.minutes, "epochs": self.epochs, "seed": self.seed}
        flags |= {"teacher": self.teacher, "fraction": self.fraction % 1}
        pairs = [*(("data", data_name(path)) for path in self.data), *flags.items()]
        words = shlex.join(word for flag, value in pairs if value for word in (f"--{flag}", str(value)))
        return f"zoo train {self.model.origin} {words}" + (
            f" --backbone-from {self.lender.origin}" if self.lender else ""
        )

    def provenance(self, credits: Sequence[str], terms: Sequence[str], licence: str | None) -> Provenance:
        """The data and terms of the weights that it starts from, and then its own."""
        if not self.data or max(len(credits), len(terms)) > len(self.data):
            raise ZooError("Name some data, and at most one credit and one text of terms for each set.")
        earlier = [parent.config.provenance for parent in (self.model, self.lender) if parent and parent.trained]
        inherited = [data for source in earlier for data in source.data]
        for data in (data for data in inherited if data.terms):
            say(f"These weights inherit the terms of {data.name}: {data.terms}.")
        rows = itertools.zip_longest(map(data_name, self.data), credits, terms, fillvalue="")
        own = [DataCredit(*row) for row in rows if any(row[1:]) or all(row[0] != data.name for data in inherited)]
        seen = list(dict.fromkeys([*inherited, *own]))
        restricted = (source.licence for source in earlier if source.data and source.licence != "unknown")
        licence = licence or next(restricted, "other" if any(data.terms for data in seen) else "unknown")
        return Provenance(licence, seen, [*(line for source in earlier for line in source.commands), self.command()])
