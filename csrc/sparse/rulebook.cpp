#include "sparse/rulebook.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "tcvn/error.h"

namespace tcvn {
namespace {

// Whether a neighbour exists cannot be predicted, so the loops here add where they could branch.

constexpr Key kEnd = std::numeric_limits<Key>::max();
constexpr int kLookAhead = 4;

// Divides rows and columns by a stride, with one multiplication.
class Divisor {
 public:
  explicit Divisor(int stride) : factor_((int64_t{1} << 32) / stride + 1) {}
  int64_t divide(int64_t value) const { return value * factor_ >> 32; }

 private:
  static_assert(kMaxExtent * kMaxWindow < int64_t{1} << 32, "or the quotient is not exact");
  int64_t factor_;
};

// Calls visit(i) for each i below `count` that passes the test, in order.
template <class Test, class Visit>
void for_each_where(int64_t count, Test test, Visit visit) {
  for (int64_t first = 0; first < count; first += 64) {
    uint64_t passed = 0;
    const int size = std::min<int64_t>(64, count - first);
    for (int i = 0; i < size; ++i) passed |= uint64_t{test(first + i)} << i;
    for (; passed; passed &= passed - 1) visit(first + __builtin_ctzll(passed));
  }
}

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

// Finds the first key that is not below each corner plus `step`. The keys end with kLookAhead
// times kEnd. Each result starts the next search, so several parts are searched side by side.
void seek(const Sites& keys, const Sites& corners, Key step, int32_t* found) {
  constexpr int kParts = 4;
  const int64_t count = corners.size(), part_size = count / kParts;
  if (count == 0) return;
  const auto advance = [=, key = keys.data(), corner = corners.data()](int64_t& cursor, int64_t i) {
    int behind;
    do {
      behind = 0;
      for (int k = 0; k < kLookAhead; ++k) behind += key[cursor + k] < corner[i] + step;
      cursor += behind;
    } while (behind == kLookAhead);
    found[i] = cursor;
  };
  int64_t cursors[kParts];
  for (int part = 0; part < kParts; ++part) {
    cursors[part] = count_below(keys.data(), keys.size(), corners[part * part_size] + step);
  }
  for (int64_t i = 0; i < part_size; ++i) {
    for (int part = 0; part < kParts; ++part) advance(cursors[part], part * part_size + i);
  }
  for (int64_t i = kParts * part_size; i < count; ++i) advance(cursors[kParts - 1], i);
}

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
  thread_local Sites coarse, list, merged;
  coarse.resize(inputs.size());
  std::transform(inputs.begin(), inputs.end(), coarse.begin(), [&](Key key) {
    return make_key(image_of(key), rows.divide(row_of(key)), columns.divide(column_of(key)));
  });
  outputs.clear();
  for (int phase = 0; phase < window.rows.stride; ++phase) {
    list.resize(inputs.size());
    Key* end = list.data();
    Key last = -1;
    for_each_where(
        inputs.size(),
        [&](int64_t i) {
          const bool in_phase = row_of(inputs[i]) - row_of(coarse[i]) * window.rows.stride == phase;
          const bool is_new = in_phase & (coarse[i] != last);
          last ^= (last ^ coarse[i]) & -Key{in_phase};
          return is_new;
        },
        [&](int64_t i) { *end++ = coarse[i]; });
    list.resize(end - list.data());
    if (phase > 0) unite(outputs, list, merged);
    outputs.swap(phase > 0 ? merged : list);
  }
}

void Rulebook::reset(int64_t inputs, int64_t outputs, int taps) {
  require(std::max(inputs, outputs) <= std::numeric_limits<int32_t>::max() - kBlock,
          "too many sites: ", std::max(inputs, outputs));
  taps_ = taps;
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
  thread_local Sites padded, corners;
  thread_local std::vector<int32_t> cursors;
  padded.assign(inputs.begin(), inputs.end());
  padded.resize(inputs.size() + kLookAhead, kEnd);
  corners.resize(outputs.size());
  std::transform(outputs.begin(), outputs.end(), corners.begin(),
                 [window](Key key) { return window.corner_of(key); });
  cursors.resize(outputs.size());

  // Among one set of sites, a tap has the pairs of the opposite tap, turned round.
  const bool symmetric = !window.strided() && inputs == outputs;
  const int first_tap = symmetric ? taps_ / 2 : 0;
  if (symmetric) std::iota(cursors.begin(), cursors.end(), 0);
  std::vector<Group> whole(taps_);
  for (int tap = first_tap; tap < taps_; ++tap) {
    const int column = tap % window.columns.size;
    const Key step = window.step_to(tap / window.columns.size, column);
    const bool follows_last_tap = column > 0 && window.columns.dilation == 1;
    if (!follows_last_tap) seek(padded, corners, step, cursors.data());

    reserve_pairs(output_count_);
    int32_t *from = inputs_.data() + pair_count_, *to = outputs_.data() + pair_count_;
    int32_t* cursor = cursors.data();
    int count = 0;
    for_each_where(
        output_count_,
        [=, keys = padded.data(), corner = corners.data()](int64_t i) {
          const bool exists = keys[cursor[i]] == corner[i] + step;
          cursor[i] += exists;
          return exists;
        },
        [&](int64_t i) { from[count] = cursor[i] - 1, to[count++] = i; });
    if (symmetric) whole[taps_ - 1 - tap] = {taps_ - 1 - tap, count, pair_count_, true};
    whole[tap] = {tap, count, pair_count_, false};
    pair_count_ += count;
  }
  cut_into_blocks(whole);
}

void Rulebook::cut_into_blocks(std::vector<Group>& whole) {
  std::rotate(whole.begin(), whole.begin() + taps_ / 2, whole.end());  // into their turns
  for (int64_t first = 0; first < output_count_; first += kBlock) {
    for (Group& rest : whole) {
      const int32_t* to = pairs(rest).to;
      const int count = count_below(to, std::min(rest.count, kBlock), first + kBlock);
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
