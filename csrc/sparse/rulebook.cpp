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
// hash table is built, and the time does not depend on the area of the images. Whether a
// neighbour exists cannot be predicted, so the usual steps are additions and not branches.
void Rulebook::connect(const Sites& inputs, const Sites& outputs, const Window& window) {
  reset(inputs.size(), outputs.size(), window.taps());
  constexpr int kLookAhead = 4;
  padded_inputs_.assign(inputs.begin(), inputs.end());
  padded_inputs_.resize(inputs.size() + kLookAhead, std::numeric_limits<Key>::max());
  const Key* keys = padded_inputs_.data();
  const auto output_count = static_cast<int32_t>(outputs.size());
  std::array<int32_t, kMaxWindow> cursors{};
  std::array<Key, kBlock> corners;
  std::array<int32_t, kBlock> positions, found_inputs, found_outputs;

  for (int32_t first = 0; first < output_count; first += kBlock) {
    const int block = std::min(kBlock, output_count - first);
    const size_t earlier_groups = groups_.size();
    for (int i = 0; i < block; ++i) corners[i] = window.corner_of(outputs[first + i]);
    for (int row = 0; row < window.rows.size; ++row) {
      int64_t cursor = cursors[row];
      for (int i = 0; i < block; ++i) {
        const Key wanted = corners[i] + window.step_to(row, 0);
        int behind;
        do {
          behind = 0;
          for (int k = 0; k < kLookAhead; ++k) behind += keys[cursor + k] < wanted;
          cursor += behind;
        } while (behind == kLookAhead);
        positions[i] = cursor;
      }
      cursors[row] = cursor;
      for (int column = 0; column < window.columns.size; ++column) {
        const Key step = window.step_to(row, column);
        int found = 0;
        for (int i = 0; i < block; ++i) {
          const Key wanted = corners[i] + step;
          int32_t position = positions[i];
          while (keys[position] < wanted) ++position;  // only between dilated taps
          const bool exists = keys[position] == wanted;
          found_inputs[found] = position;
          found_outputs[found] = first + i;
          found += exists;
          positions[i] = position + exists;
        }
        add_group(row * window.columns.size + column, found_inputs.data(), found_outputs.data(),
                  found);
      }
    }
    const auto own = groups_.begin() + earlier_groups;
    const auto is_early = [&](const Group& group) {
      return turn_of(group.tap, taps_) <= group.tap;
    };
    std::rotate(own, std::find_if(own, groups_.end(), is_early), groups_.end());
  }
}

void Rulebook::connect_images(const Sites& inputs, int64_t images) {
  require(images >= 0 && images <= kMaxImages, "expected 0-", kMaxImages, " images, got ", images);
  require(inputs.empty() || image_of(inputs.back()) < images, "a site lies outside the ", images,
          " images");
  reset(inputs.size(), images, 1);
  for (const Key key : inputs) {
    inputs_.push_back(inputs_.size());
    outputs_.push_back(image_of(key));
    ++inputs_per_output_[image_of(key)];
  }
  groups_.push_back({0, static_cast<int>(inputs.size()), 0});
}

}  // namespace tcvn
