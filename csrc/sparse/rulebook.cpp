#include "sparse/rulebook.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "tcvn/error.h"

namespace tcvn {
namespace {

// Whether a neighbour exists cannot be predicted, so the loops here add where they could branch.

constexpr Key kEnd = std::numeric_limits<Key>::max();
constexpr int kLookAhead = 6;
constexpr int kParts = 3;

// Divides rows and columns by a stride, with one multiplication.
class Divisor {
 public:
  explicit Divisor(int stride) : factor_((int64_t{1} << 32) / stride + 1) {}
  int64_t divide(int64_t value) const { return value * factor_ >> 32; }

 private:
  static_assert(kMaxExtent * kMaxWindow < int64_t{1} << 32, "or the quotient is not exact");
  int64_t factor_;
};

// Eight flags for each of a list's items, with which the list is filtered without a branch for
// each item.
class Flags {
 public:
  static constexpr int kBits = 8;

  uint8_t* reset(int64_t count) {
    words_.assign((count + 63) / 64 * 8, 0);
    return reinterpret_cast<uint8_t*>(words_.data());
  }

  // Calls visit(i), in order, for each item that has the flag.
  template <class Visit>
  void for_each_with(int bit, Visit visit) const {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    constexpr uint64_t kLowBits = 0x0101010101010101, kGather = 0x0102040810204080;
    for (size_t first = 0; first < words_.size(); first += 8) {
      uint64_t flagged = 0;
      for (int k = 0; k < 8; ++k) {
        flagged |= (words_[first + k] >> bit & kLowBits) * kGather >> 56 << 8 * k;
      }
      for (; flagged; flagged &= flagged - 1) visit(8 * first + __builtin_ctzll(flagged));
    }
  }

 private:
  std::vector<uint64_t> words_;
};

// How many of `count` ascending values are below the limit.
template <class T>
int64_t count_below(const T* values, int64_t count, int64_t limit) {
  if (count == 0) return 0;
  int64_t known = 0;
  for (; count > 1; count -= count / 2) known += (values[known + count / 2] < limit) * (count / 2);
  return known + (values[known] < limit);
}

// The union of two strictly ascending lists, which it uses up.
void unite(Sites& a, Sites& b, Sites& result) {
  result.resize(a.size() + b.size());
  a.push_back(kEnd);
  b.push_back(kEnd);
  const Key *x = a.data(), *y = b.data();
  Key* end = result.data();
  for (Key least; (least = std::min(*x, *y)) != kEnd; *end++ = least) {
    const bool in_a = *x <= *y, in_b = *y <= *x;
    x += in_a;
    y += in_b;
  }
  result.resize(end - result.data());
}

// Sorted sites, in which to look for runs of up to eight columns.
class SiteIndex {
 public:
  void reset(const Sites& sites) {
    keys_.assign(sites.begin(), sites.end());
    keys_.resize(sites.size() + kLookAhead, kEnd);
    runs_.resize(keys_.size());
    const Key* keys = keys_.data();
    uint8_t* runs = runs_.data();
    uint32_t run = 0;
    for (int64_t i = sites.size(); i-- > 0;) runs[i] = run = 1 | moved(run, keys[i + 1] - keys[i]);
  }

  // For each site, bit k says whether there is a site k columns further on.
  const uint8_t* runs() const { return runs_.data(); }

  // Sets the same bits for each of the ascending keys `starts[i] + step`, and finds the first site
  // that is not below it. Each search begins where the last ended, so several run side by side.
  void find(const Sites& starts, Key step, int32_t* found, uint8_t* runs) const {
    const int64_t count = starts.size(), part_size = count / kParts;
    if (count == 0) return;
    const Key *keys = keys_.data(), *start = starts.data();
    const auto advance = [=, own_runs = runs_.data()](int64_t cursor, int64_t i) {
      const Key wanted = start[i] + step;
      int64_t behind;
      do {
        behind = 0;
        for (int k = 0; k < kLookAhead; ++k) behind += keys[cursor + k] < wanted;
        cursor += behind;
      } while (behind == kLookAhead);
      found[i] = cursor;
      runs[i] = moved(own_runs[cursor], static_cast<uint64_t>(keys[cursor]) - wanted);
      return cursor;
    };
    int64_t cursors[kParts];
    for (int part = 0; part < kParts; ++part) {
      cursors[part] = count_below(keys, keys_.size(), start[part * part_size] + step);
    }
    for (int64_t i = 0; i < part_size; ++i) {
#pragma GCC unroll 4
      for (int part = 0; part < kParts; ++part) {
        cursors[part] = advance(cursors[part], part * part_size + i);
      }
    }
    for (int64_t i = kParts * part_size; i < count; ++i) {
      cursors[kParts - 1] = advance(cursors[kParts - 1], i);
    }
  }

 private:
  static uint32_t moved(uint32_t run, uint64_t columns) {
    return run << std::min<uint64_t>(columns, Flags::kBits);
  }

  Sites keys_;
  std::vector<uint8_t> runs_;
};

}  // namespace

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
  // Inputs whose rows are equal modulo the stride stay in order when they are coarsened, so the
  // outputs are a merge of `stride` sorted lists.
  const Divisor rows(window.rows.stride), columns(window.columns.stride);
  thread_local struct {
    Sites coarse, list, merged;
    Flags flags;
  } memory;
  auto& [coarse, list, merged, flags] = memory;
  const int64_t count = inputs.size();
  const int stride = window.rows.stride;
  coarse.resize(count);
  outputs.clear();
  for (int first_phase = 0; first_phase < stride; first_phase += Flags::kBits) {
    uint8_t* phases = flags.reset(count);
    const Key* fine = inputs.data();
    Key *keys = coarse.data(), last = -1;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = rows.divide(row_of(fine[i])), column = columns.divide(column_of(fine[i]));
      const uint32_t phase = row_of(fine[i]) - row * stride - first_phase;
      const Key in_row = fine[i] - column_of(fine[i]) + column;
      keys[i] = make_key(image_of(fine[i]), row, column);
      phases[i] = (in_row != last) << std::min<uint32_t>(phase, Flags::kBits);
      last = in_row;
    }
    for (int bit = 0; bit < std::min(Flags::kBits, stride - first_phase); ++bit) {
      list.resize(count);
      Key* end = list.data();
      flags.for_each_with(bit, [&](int64_t i) { *end++ = keys[i]; });
      list.resize(end - list.data());
      if (outputs.empty()) {
        outputs.swap(list);
      } else {
        unite(outputs, list, merged);
        outputs.swap(merged);
      }
    }
  }
}

const int32_t* first_rows(int64_t count) {
  thread_local std::vector<int32_t> rows;
  while (static_cast<int64_t>(rows.size()) < count) rows.push_back(rows.size());
  return rows.data();
}

void Rulebook::reset(int64_t inputs, int64_t outputs, int taps) {
  require(std::max(inputs, outputs) <= std::numeric_limits<int32_t>::max() - kBlock,
          "too many sites: ", std::max(inputs, outputs));
  taps_ = taps;
  symmetric_ = false;
  input_count_ = inputs;
  output_count_ = outputs;
  groups_.clear();
  pair_count_ = 0;
}

void Rulebook::reserve_pairs(int64_t count) {
  if (pair_count_ + count <= static_cast<int64_t>(inputs_.size())) return;
  inputs_.resize(pair_count_ + count);
  outputs_.resize(pair_count_ + count);
}

// Both lists are sorted, so one sweep for each row of taps finds all neighbours. No grid or hash
// table is built, and the time does not depend on the area of the images.
void Rulebook::connect(const Sites& inputs, const Sites& outputs, const Window& window) {
  reset(inputs.size(), outputs.size(), window.taps());
  thread_local struct {
    SiteIndex index;
    Sites corners;
    std::vector<int32_t> cursors;
    Flags flags;
  } memory;
  auto& [index, corners, cursors, flags] = memory;
  index.reset(inputs);
  cursors.resize(output_count_);
  uint8_t* runs = flags.reset(output_count_);
  symmetric_ = !window.strided() && inputs == outputs;
  if (window.strided()) {
    corners.resize(output_count_);
    std::transform(outputs.begin(), outputs.end(), corners.begin(),
                   [window](Key key) { return window.corner_of(key); });
  }
  const Sites& starts = window.strided() ? corners : outputs;
  const Key to_corner = window.strided() ? 0 : window.corner_of(0);

  std::vector<Group> whole(taps_);
  const int run_length = window.columns.dilation == 1 ? Flags::kBits : 1;
  for (int tap = symmetric_ ? taps_ / 2 : 0, bit = 0; tap < taps_; ++tap, ++bit) {
    const int row = tap / window.columns.size, column = tap % window.columns.size;
    if (symmetric_ && tap == taps_ / 2) {
      std::iota(cursors.begin(), cursors.end(), 0);
      std::copy_n(index.runs(), output_count_, runs);
    } else if (column == 0 || bit == run_length) {
      index.find(starts, to_corner + window.step_to(row, column), cursors.data(), runs);
      bit = 0;
    }
    reserve_pairs(output_count_);
    int32_t *from = inputs_.data() + pair_count_, *to = outputs_.data() + pair_count_;
    int count = 0;
    flags.for_each_with(bit, [&, cursor = cursors.data()](int64_t i) {
      from[count] = cursor[i]++;
      to[count++] = i;
    });
    if (symmetric_) whole[taps_ - 1 - tap] = {taps_ - 1 - tap, count, pair_count_, true};
    whole[tap] = {tap, count, pair_count_, false};
    pair_count_ += count;
  }
  cut_into_blocks(whole);
}

void Rulebook::cut_into_blocks(std::vector<Group>& whole) {
  std::rotate(whole.begin(), whole.begin() + taps_ / 2, whole.end());  // into their turns
  for (int64_t first = 0; first < output_count_; first += kBlock) {
    for (Group& rest : whole) {
      const int64_t end = first + kBlock;
      const int most = std::min(rest.count, kBlock);
      const int count = end >= output_count_ ? most : count_below(pairs(rest).to, most, end);
      if (count > 0) groups_.push_back({rest.tap, count, rest.begin, rest.mirrored});
      rest.begin += count;
      rest.count -= count;
    }
  }
}

void Rulebook::connect_images(const Sites& inputs, int64_t images) {
  require(images >= 0 && images <= kMaxImages, "expected 0-", kMaxImages, " images, got ", images);
  require(inputs.empty() || image_of(inputs.back()) < images, "a site lies outside the ", images,
          " images");
  reset(inputs.size(), images, 1);
  reserve_pairs(input_count_);
  std::iota(inputs_.begin(), inputs_.begin() + input_count_, 0);
  std::transform(inputs.begin(), inputs.end(), outputs_.begin(), image_of);
  groups_.push_back({0, static_cast<int>(input_count_), 0, false});
}

std::vector<int32_t> Rulebook::inputs_per_output() const {
  std::vector<int32_t> counts(output_count_);
  for (const Group& group : groups_) {
    const Pairs listed = pairs(group);
    for (int64_t i = 0; i < listed.count; ++i) ++counts[listed.to[i]];
  }
  return counts;
}

}  // namespace tcvn
