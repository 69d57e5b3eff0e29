"""Real files and corner cases against the results of fhicl-cpp itself."""

import json
import math
from collections.abc import Mapping
from decimal import Decimal
from functools import partial

import pytest

from tcvn_reco import fhicl


def exact_json(text):
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def as_reference(value):
    """A loaded value in the form of the reference results."""
    if isinstance(value, Mapping):
        return {name: as_reference(member) for name, member in value.items()}
    if isinstance(value, tuple):
        return [as_reference(element) for element in value]
    if isinstance(value, complex):
        return {"$complex": [as_reference(value.real), as_reference(value.imag)]}
    if value is None or isinstance(value, str | bool):
        return value
    if value in (math.inf, -math.inf):
        return {"$inf": Decimal(1 if value > 0 else -1)}
    return Decimal(str(value))


def comparable(value, number):
    """Keeps true apart from 1, and takes numbers through `number`."""
    if isinstance(value, dict):
        return {name: comparable(member, number) for name, member in value.items()}
    if isinstance(value, list):
        return [comparable(element, number) for element in value]
    return ("number", number(value)) if isinstance(value, Decimal) else value


def check(name, expected, load, number=Decimal):
    if expected is None:
        with pytest.raises(fhicl.Error) as refusal:
            load()
        assert refusal.value.location is not None, name
        return
    document = load()
    rewritten = fhicl.loads(fhicl.dumps(document, annotate=True))
    as_json = exact_json(fhicl.to_json(document))
    for result in (as_reference(document), as_reference(rewritten), as_json):
        assert comparable(result, number) == comparable(expected, number), name


def test_snippets(test_data):
    cases = exact_json((test_data / "fhicl/snippets.json").read_text())
    assert cases
    for case in cases:
        # These results were stored as doubles.
        check(case["text"], case["expected"], partial(fhicl.loads, case["text"]), number=float)


def test_files_of_experiments(test_data):
    corpus = test_data / "fhicl"
    cases = json.loads((corpus / "manifest.json").read_text())
    assert cases
    for case in cases:
        expected = case["expected"] and exact_json((corpus / case["expected"]).read_text())
        search_path = [corpus / folder for folder in case["search_path"]]
        check(case["file"], expected, partial(fhicl.load, corpus / case["file"], search_path))
