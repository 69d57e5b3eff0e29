"""What is particular to a detector, in a file for each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tcvn_reco.detectors.dune import DuneRule
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.settings import expect

MapRule = NovaRule | DuneRule
"""Turns hits into maps. `hit_columns` are a hit's row and column coordinates, its view and its
amount; `slice_columns` have a number for each view."""

RULES: dict[str, type[MapRule]] = {"nova": NovaRule, "dune": DuneRule}


def read_map_rule(value: Any) -> MapRule:
    """From a rule, its name, or a table of its `name` and settings."""
    if isinstance(value, MapRule):
        return value
    table = value if isinstance(value, Mapping) else {"name": value}
    expect(table.get("name") in [*RULES], f"a rule named {' or '.join(RULES)}", value)
    return RULES[table["name"]].read(table)
