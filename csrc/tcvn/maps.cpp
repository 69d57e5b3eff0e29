#include "tcvn/maps.h"

#include <cstring>
#include <limits>

#include "tcvn/error.h"

namespace tcvn {
namespace {

constexpr int kSpanBytes = 32;

bool is_blank(const void* span) {
  uint64_t words[kSpanBytes / 8];
  std::memcpy(words, span, kSpanBytes);
  return (words[0] | words[1] | words[2] | words[3]) == 0;
}

}  // namespace

template <class T>
void SparseMaps::append_dense(const T* maps, int64_t count, int64_t area) {
  require(area <= std::numeric_limits<int32_t>::max(), "a map of ", area, " pixels is too large");
  constexpr int64_t kSpan = kSpanBytes / sizeof(T);
  for (const T* map = maps; count > 0; --count, map += area) {
    const auto collect = [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        if (map[pixel] == 0) continue;
        pixels.push_back(static_cast<int32_t>(pixel));
        values.push_back(map[pixel]);
      }
    };
    // Over 99% of a map is empty, so it pays to test many pixels at once.
    int64_t begin = 0;
    for (; begin + kSpan <= area; begin += kSpan) {
      if (!is_blank(map + begin)) collect(begin, begin + kSpan);
    }
    collect(begin, area);
    close_map();
  }
}

template <class T>
void SliceBatch::append_dense(const T* maps, int64_t count, const MapShape& shape) {
  require(count >= 1, "every slice needs its own map, before those of its prongs");
  slices.append_dense(maps, 1, shape.pixels());
  prongs.append_dense(maps + shape.pixels(), count - 1, shape.pixels());
  prong_counts.push_back(count - 1);
}

template void SparseMaps::append_dense(const uint8_t*, int64_t, int64_t);
template void SparseMaps::append_dense(const float*, int64_t, int64_t);
template void SliceBatch::append_dense(const uint8_t*, int64_t, const MapShape&);
template void SliceBatch::append_dense(const float*, int64_t, const MapShape&);

}  // namespace tcvn
