import dataclasses
import json
from decimal import Decimal

import pytest

from tcvn_reco import fhicl
from tcvn_reco.classes import Classes
from tcvn_reco.errors import InputError
from tcvn_reco.model import PRESETS, ModelConfig, TransformerCVN
from tcvn_reco.scoring.declaration import Declaration


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"widht": 8}, "unknown model settings: widht"),
        ({"width": 0}, "width: .*got 0"),
        ({"width": 10**9}, "width: .*4096"),
        ({"width": 12.5}, "width: expected int"),
        ({"width": 100}, "does not divide among 8 heads"),
        ({"blocks": 3}, "blocks: "),
        ({"blocks": []}, "blocks: "),
        ({"blocks": [1, -1]}, "blocks: .*got -1"),
        ({"blocks": [200, 200]}, "more than 256 layers"),
        ({"blocks": [200]}, "6464 channels; the limit is 4096"),
        ({"transitions": [8]}, "5 blocks need 4 transitions"),
        ({"pooling": "max"}, "pooling: "),
        ({"pooling": ["median"]}, "'mean', 'sum', 'max'"),
        ({"position": "false"}, "position: expected true or false"),
        ({"dropout": 1}, "dropout: "),
        ({"max_pixel": -1}, "max_pixel: "),
        ({"pixel_scale": float("nan")}, "pixel_scale: "),
        ({"stem_kernel": 33}, "stem_kernel: .*31"),
        ({"stem_kernel": 4, "stem_stride": 1}, "must be odd"),
        ({"map_shape": [100, 80]}, "map_shape"),
        ({"map_shape": [2, 0, 80]}, "map_shape: "),
        ({"map_shape": [100, 80, 2]}, "over 64 views"),
        ({"event_classes": "ab"}, "event_classes: "),
        ({"event_classes": {"fine": ["a"]}}, "event_classes: .*coarse_of"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        TransformerCVN.from_preset("paper", **changes)


def test_an_unknown_preset():
    with pytest.raises(InputError, match="unknown preset 'Paper'; expected one of paper, compact"):
        TransformerCVN.from_preset("Paper")


@pytest.mark.parametrize("config", PRESETS.values(), ids=PRESETS)
def test_settings_survive_json(config):
    assert ModelConfig().replace(json.loads(json.dumps(dataclasses.asdict(config)))) == config


def test_settings_as_people_type_them():
    typed = fhicl.loads(
        """blocks: [1, 2]  bottleneck: @nil  log_pixels: false  position: true
        event_classes: { fine: [a, b]  coarse: [a, b]  coarse_of: [a, b] }"""
    )
    assert ModelConfig().replace({**typed, "pixel_scale": Decimal("0.5")}) == ModelConfig(
        blocks=(1, 2),
        bottleneck=None,
        position=True,
        pixel_scale=0.5,
        event_classes=Classes.flat(["a", "b"]),
    )


def test_every_setting_is_documented():
    described = ModelConfig.__doc__ + Declaration.__doc__
    assert [
        it.name for it in dataclasses.fields(ModelConfig) if f" {it.name}: " not in described
    ] == []
