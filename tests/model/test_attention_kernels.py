import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sparse import as_reference, assert_same_function, instruction_set

from tcvn_reco import sparse
from tcvn_reco.errors import InputError
from tcvn_reco.model.attention import Padding, attend


def slice_by_slice(qkv, heads, padding):
    """torch's own attention. With an identity for the values it gives the weights."""
    out = qkv.new_zeros(len(qkv), qkv.size(1) // 3)
    weights = qkv.new_zeros(len(padding.tokens), heads, *[padding.tokens.size(1)] * 2)
    for index, (tokens, filled) in enumerate(zip(padding.tokens, padding.filled, strict=True)):
        own, count = tokens[filled], int(filled.sum())
        q, k, v = qkv[own].view(count, 3, heads, -1).permute(1, 2, 0, 3)
        out[own] = F.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1)
        identity = torch.eye(count, dtype=qkv.dtype).expand(heads, -1, -1)
        weights[index, :, :count, :count] = F.scaled_dot_product_attention(q, k, identity)
    return out, weights


@pytest.mark.parametrize("isa", sparse.instruction_sets())
@settings(max_examples=15)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=4), st.integers(1, 3), st.integers(1, 40))
def test_values_weights_and_the_gradients_of_both(isa, counts, heads, width):
    torch.manual_seed(0)
    padding = Padding.of(torch.tensor(counts))
    qkv = torch.randn(len(counts) + sum(counts), 3 * heads * width, requires_grad=True)
    (precise,) = as_reference(qkv)
    with instruction_set(isa):
        ours, expected = (
            torch.cat([part.flatten() for part in parts])
            for parts in (attend(qkv, heads, padding), slice_by_slice(precise, heads, padding))
        )
        assert_same_function(ours, [qkv], expected, [precise])


@pytest.mark.parametrize("counts", [[1, 1], [2, -1, 1]])
def test_counts_that_leave_out_or_repeat_a_token_are_refused(counts):
    with pytest.raises(InputError, match="prong counts must add up"):
        attend(torch.ones(5, 3), 1, Padding.of(torch.tensor(counts)))
