"""Values are shared until they change. That must equal copying everything, always."""

from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from tcvn_reco import fhicl

START = "a: {a: {a: {} b: {}} b: {a: {}}} b: @local::a"
paths = st.lists(st.sampled_from("ab"), min_size=1, max_size=3)
steps = st.tuples(st.sampled_from(["new", "copy", "splice", "erase"]), paths, paths)


def find(table, path):
    for key in path:
        table = table.get(key) if table is not None else None
    return table


@settings(max_examples=300)
@given(st.lists(steps, max_size=25))
def test_agrees_with_deep_copies(program):
    lines = [START]
    model = fhicl.loads(START).to_dict()
    for number, (action, target, source) in enumerate(program):
        name, reference, found = ".".join(target), ".".join(source), deepcopy(find(model, source))
        if action == "erase":
            lines.append(f"{name}: @erase")
            (find(model, target[:-1]) or {}).pop(target[-1], None)
            continue
        if action == "new" or found is None:
            text, value = f"{{n: {number}}}", {"n": number}
        else:
            text = f"@local::{reference}" if action == "copy" else f"{{@table::{reference}}}"
            value = found
        lines.append(f"{name}: {text}")
        parent = model
        for key in target[:-1]:
            parent = parent.setdefault(key, {})
        parent[target[-1]] = value
    assert fhicl.loads("\n".join(lines)).to_dict() == model
