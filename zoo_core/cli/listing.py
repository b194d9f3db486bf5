"""`zoo list` and `zoo plugins`."""

from typing import Annotated

import typer

from zoo_core.cli.shared import Json, print_json, print_table
from zoo_core.registry import KINDS, entries, plugins


def list_entries(kind: Annotated[str, typer.Argument(help=", ".join(KINDS))] = "models", as_json: Json = False) -> None:
    rows = [
        {"name": entry.name, "plugin": entry.plugin, "task": entry.task, "summary": entry.summary}
        | ({"weights": bool(entry.weights or entry.published)} if kind == "models" else {})
        for entry in entries(kind)
    ]
    if as_json:
        print_json(rows)
    elif rows:
        columns = sorted(rows[0], key=lambda column: column == "summary")
        cells = [["yes" if row[c] is True else row[c] or "-" for c in columns] for row in rows]
        print_table([[column.upper() for column in columns], *cells])


def list_plugins(as_json: Json = False) -> None:
    if as_json:
        print_json([vars(p) | {"entries": {k: [e.name for e in v] for k, v in p.entries.items()}} for p in plugins()])
        return
    offers = [", ".join(f"{kind} {len(found)}" for kind, found in p.entries.items() if found) for p in plugins()]
    rows = [
        (p.name, p.distribution, p.version, "BROKEN" if p.error else o) for p, o in zip(plugins(), offers, strict=True)
    ]
    print_table([("PLUGIN", "DISTRIBUTION", "VERSION", "OFFERS"), *rows])
    for plugin in plugins():
        if plugin.error:
            print(f"\n{plugin.name} ({plugin.distribution}):\n{plugin.error}")
