#include "sparse/rulebook.h"

#include <algorithm>
#include <array>
#include <limits>

#include "tcvn/error.h"

namespace tcvn {

void check(const Window& window) {
  for (const Axis& axis : {window.rows, window.columns}) {
    require(std::min({axis.size, axis.stride, axis.dilation}) >= 1 &&
                std::max({axis.size, axis.stride, axis.dilation}) <= kMaxWindow,
            "kernel size, stride and dilation must be 1-", kMaxWindow, ", got ", axis.size, ", ",
            axis.stride, " and ", axis.dilation);
    require(axis.stride > 1 || axis.size % 2 == 1,
            "without a stride the kernel size must be odd, got ", axis.size);
    require(axis.stride == 1 || axis.dilation == 1, "a strided window cannot be dilated");
  }
}

void check(const Sites& sites) {
  Key previous = -1;
  for (const Key key : sites) {
    require(key > previous && image_of(key) < kMaxImages && row_of(key) < kMaxExtent &&
                column_of(key) < kMaxExtent,
            "site key ", key, " is invalid or out of order");
    previous = key;
  }
}

void coarsen(const Sites& inputs, const Window& window, Sites& outputs) {
  outputs.resize(inputs.size());
  std::transform(inputs.begin(), inputs.end(), outputs.begin(),
                 [&](Key key) { return window.output_of(key); });
  outputs.erase(std::unique(outputs.begin(), outputs.end()), outputs.end());
  // Rows are still in order; only the columns within each are not.
  for (auto row = outputs.begin(); row != outputs.end();) {
    const auto next = std::find_if(row, outputs.end(),
                                   [&](Key key) { return key >> kAxisBits != *row >> kAxisBits; });
    std::sort(row, next);
    row = next;
  }
  outputs.erase(std::unique(outputs.begin(), outputs.end()), outputs.end());
}

void Rulebook::reset(int64_t inputs, int64_t outputs, int taps) {
  require(std::max(inputs, outputs) <= std::numeric_limits<int32_t>::max() - kBlock,
          "too many sites: ", std::max(inputs, outputs));
  taps_ = taps;
  input_count_ = inputs;
  groups_.clear();
  inputs_.clear();
  outputs_.clear();
  inputs_per_output_.assign(outputs, 0);
}

void Rulebook::add_group(int tap, const int32_t* inputs, const int32_t* outputs, int count) {
  if (count == 0) return;
  groups_.push_back({tap, count, static_cast<int64_t>(inputs_.size())});
  inputs_.insert(inputs_.end(), inputs, inputs + count);
  outputs_.insert(outputs_.end(), outputs, outputs + count);
  for (int i = 0; i < count; ++i) ++inputs_per_output_[outputs[i]];
}

// Both lists are sorted, so one cursor for each row of taps sweeps the inputs once. No grid or
// hash table is built, and the time does not depend on the area of the images.
void Rulebook::connect(const Sites& inputs, const Sites& outputs, const Window& window) {
  reset(inputs.size(), outputs.size(), window.taps());
  const int width = window.columns.size;
  const int dilation = window.columns.dilation;
  const Key span = window.step_to(0, width - 1);
  const auto input_count = static_cast<int32_t>(inputs.size());
  const auto output_count = static_cast<int32_t>(outputs.size());
  found_inputs_.resize(width * kBlock);
  found_outputs_.resize(width * kBlock);
  std::array<int32_t, kMaxWindow> cursors, found;
  std::fill_n(cursors.begin(), window.rows.size, 0);
  std::array<Key, kBlock> corners;

  for (int32_t first = 0; first < output_count; first += kBlock) {
    const int block = std::min(kBlock, output_count - first);
    for (int i = 0; i < block; ++i) corners[i] = window.corner_of(outputs[first + i]);
    for (int row = 0; row < window.rows.size; ++row) {
      std::fill_n(found.begin(), width, 0);
      int32_t cursor = cursors[row];
      for (int i = 0; i < block; ++i) {
        const Key start = corners[i] + window.step_to(row, 0);
        while (cursor < input_count && inputs[cursor] < start) ++cursor;
        for (int32_t input = cursor; input < input_count && inputs[input] <= start + span;
             ++input) {
          int column = static_cast<int>(inputs[input] - start);
          if (dilation > 1) {
            if (column % dilation != 0) continue;
            column /= dilation;
          }
          const int slot = column * kBlock + found[column]++;
          found_inputs_[slot] = input;
          found_outputs_[slot] = first + i;
        }
      }
      cursors[row] = cursor;
      for (int column = 0; column < width; ++column) {
        add_group(row * width + column, &found_inputs_[column * kBlock],
                  &found_outputs_[column * kBlock], found[column]);
      }
    }
  }
}

void Rulebook::connect_images(const Sites& inputs, int64_t images) {
  require(images >= 0 && images <= kMaxImages, "expected 0-", kMaxImages, " images, got ", images);
  require(inputs.empty() || image_of(inputs.back()) < images, "a site lies outside the ", images,
          " images");
  reset(inputs.size(), images, 1);
  found_inputs_.resize(inputs.size());
  found_outputs_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    found_inputs_[i] = static_cast<int32_t>(i);
    found_outputs_[i] = static_cast<int32_t>(image_of(inputs[i]));
  }
  add_group(0, found_inputs_.data(), found_outputs_.data(), static_cast<int>(inputs.size()));
}

}  // namespace tcvn
