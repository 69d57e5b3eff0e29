"""Joins sparse tensors: by channels, or into a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data._utils import collate as collation

from tcvn_reco.errors import InputError
from tcvn_reco.sparse.tensor import AXIS, Sites, SparseTensor, checked_limits


def cat(tensors: Sequence[SparseTensor]) -> SparseTensor:
    """The channels of several tensors side by side, as in a U-Net's skip connection.

    Args:
        tensors: One or more, all on the same sites.
    """
    if not tensors or not all(each.sites.same_as(tensors[0].sites) for each in tensors):
        raise InputError("cat joins the channels of one or more sparse tensors on the same sites")
    return tensors[0].with_features(torch.cat([each.features for each in tensors], 1))


def collate(samples: Sequence[Any]) -> Any:
    """A `collate_fn` for a `DataLoader` whose samples hold sparse tensors.

    Their images become one batch, in order. All else is collated as torch does.

    Args:
        samples: Sparse tensors of one shape and channel count, or tuples, lists or dictionaries
            with such tensors inside.
    """
    rules: Any = {SparseTensor: _join_images, **collation.default_collate_fn_map}
    return collation.collate(samples, collate_fn_map=rules)


def _join_images(tensors: Sequence[SparseTensor], **_: Any) -> SparseTensor:
    kinds = {(*each.sites.shape, each.features.size(1)) for each in tensors}
    if len(kinds) > 1:
        raise InputError(f"a batch needs one (rows, columns, channels), got {sorted(kinds)}")
    keys, images, shape = [], 0, tensors[0].sites.shape
    for each in tensors:
        keys.append(each.sites.keys + images * AXIS * AXIS)
        images += each.sites.batch_size
    checked_limits(images, shape)
    features = torch.cat([each.features for each in tensors])
    return SparseTensor(features, Sites(torch.cat(keys), images, shape))
