// Rounds weights to bytes. It needs no data: activations are measured as they come.
#pragma once

#include <vector>

#include "cpu/weights.h"

namespace tcvn {

constexpr int64_t kBytesInWord = 4;

// Divides each input's weights by a factor, so that all inputs have about equally large ones, and
// returns the factors for the activations to take instead. Each activation is then as large as its
// effect, so channels of very different sizes, such as sums and means, can share a row's steps.
std::vector<float> level_inputs(const WeightShape& shape, float* weights);

// The words in a column of a panel of bytes: its weights, its scale and its sum.
constexpr int64_t words_in_byte_column(int64_t inputs) {
  return round_up(inputs, kBytesInWord) / kBytesInWord + 2;
}

// Writes one panel of bytes, as Panels and ByteProducts describe it.
void round_to_bytes(ConstMatrix panel, bool limits_pairs, char* memory);

}  // namespace tcvn
