"""Nothing that Python passes to the compiled core may crash the process."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcvn_reco import _core
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.errors import InputError

WINDOW = ((3, 3), (1, 1), (1, 1))
REFUSALS = ValueError, TypeError, AttributeError  # the last for what is no map rule
KEYS = np.array([0, 1, 2, 5])


def ones(*shape):
    return np.ones(shape, np.float32)


def valid_calls():
    rules = _core.Blocks.of_window(KEYS, KEYS, WINDOW, 2)
    norm_arguments = [*ones(5, 2), 1e-5]
    norm, x, y, weight = (
        _core.BatchNorm.fold(*norm_arguments),
        ones(4, 2),
        ones(4, 3),
        ones(3, 3, 2, 3),
    )
    one, two = np.array([2]), np.array([0, 1])
    slices = y, 1, np.array([[0, 1], [2, 3]]), np.array([2, 2])
    return [
        (_core.coarsen, [KEYS, WINDOW, 2]),
        (_core.Blocks.of_window, [KEYS, KEYS, WINDOW, 2]),
        (_core.Blocks.of_images, [KEYS, 1, 2]),
        (_core.BatchNorm.fold, norm_arguments),
        (_core.BatchNorm.forward, [norm, x, ones(4, 2), 2]),
        (_core.BatchNorm.backward, [norm, x, x, ones(4, 2), ones(5, 2), 2]),
        (_core.moments, [x, ones(2, 2), 2]),
        (_core.moments_backward, [x, ones(2, 2), ones(2, 2), ones(4, 2), 2]),
        (_core.orthogonalise, [[ones(4, 2)], (1, 1, 1), 2, False, 2]),
        (_core.convolve, [x, weight, ones(3), rules, False, norm, y, False, 2]),
        (
            _core.convolve_backward,
            [x, weight, rules, False, norm, y, ones(4, 2), True, ones(1, 54), ones(5, 2), True, 2],
        ),
        (_core.pool, [x, rules, "max", ones(4, 2)]),
        (_core.pool_backward, [x, rules, "max", x, x, ones(4, 2)]),
        (_core.attend, [*slices, ones(2, 4), ones(4, 1), 2]),
        (_core.attend_backward, [*slices, ones(2, 4), ones(4, 1), ones(2, 4), ones(4, 3), 2]),
        (_core.sparsify, [x]),
        (
            _core.make_maps,
            [[one] * 3, [two] * 3, ones(2), [two] * 2, [two[:0]] * 2, (2, 100, 80), NovaRule()],
        ),
    ]


def wrong_values():
    frozen = ones(4, 2)
    frozen.flags.writeable = False
    unaligned = np.frombuffer(bytearray(33), np.float32, 8, 1).reshape(4, 2)
    shapes = [(), (0,), (3,), (0, 2), (4, 0), (3, 2), (4, 2), (5, 3), (1, 1, 2, 3), (3, 3, 0, 3)]
    return [
        *(ones(*shape) for shape in shapes),
        *(None, -1, 0, 2**31, 2**62, "mean", True, float("nan"), [], [KEYS] * 3, [-KEYS] * 2),
        *(ones(4, 2)[::-1], ones(2, 4).T, np.broadcast_to(ones(2), (4, 2)), frozen, unaligned),
        *(ones(4, 2).astype(kind) for kind in ("f2", "f8", ">f4", "u1", object, "U1")),
        *(KEYS[::-1], KEYS * 0, KEYS - 1, KEYS << 19, KEYS << 60, KEYS << 38),
        *(((255, 255), (255, 255), (1, 1)), ((255, 255), (1, 1), (255, 255)), ((0, 0),) * 3),
        *((2, 2**31 - 1, 2**31 - 1), (2, 0, 0), (-2, 100, 80)),
        _core.Blocks.of_images(KEYS, 4, 1),
        _core.Blocks.of_window(KEYS[:0], KEYS, WINDOW, 2),
        _core.BatchNorm.fold(*ones(5, 0), 0.0),
    ]


@pytest.mark.parametrize("index", range(len(valid_calls())))
def test_each_argument_can_be_anything(index):
    function, arguments = valid_calls()[index]
    function(*arguments)
    refused = 0
    for position in range(len(arguments)):
        for value in wrong_values():
            try:
                function(*arguments[:position], value, *arguments[position + 1 :])
            except REFUSALS:
                refused += 1
    assert refused > len(arguments)


@settings(max_examples=200)
@given(st.data())
def test_several_arguments_can_be_wrong_at_once(data):
    function, arguments = data.draw(st.sampled_from(valid_calls()))
    wrong = st.sampled_from(wrong_values())
    with contextlib.suppress(*REFUSALS):
        function(*(data.draw(st.just(argument) | wrong) for argument in arguments))
    assert _core.coarsen(KEYS, ((2, 2), (2, 2), (1, 1)), 1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", [_core.Blocks, _core.BatchNorm, _core.Engine])
def test_objects_cannot_be_made_without_their_constructor(kind):
    for make in (kind, lambda: kind.__new__(kind), lambda: object.__new__(kind)):
        with pytest.raises(TypeError):
            make()


def test_an_instruction_set_can_be_forced_from_the_environment():
    program = "from tcvn_reco import _core; print(_core.instruction_set())"
    environment = {**os.environ, "TCVN_ISA": "baseline"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "baseline\n"


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(InputError, match=r"'mmx'.*baseline"):
        _core.use_instruction_set("mmx")
