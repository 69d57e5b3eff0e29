// Site keys and sliding windows: the index arithmetic shared by every device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TCVN_HOST_DEVICE __host__ __device__
#else
#define TCVN_HOST_DEVICE
#endif

namespace tcvn {

// A site's image, row and column in one integer, so that keys sort in that order.
using Key = int64_t;

constexpr int kAxisBits = 20;
// Only the lower half of each field is used. A window that hangs over an edge of its image
// therefore lands on keys that no site has, and needs no bounds check.
constexpr int64_t kMaxExtent = int64_t{1} << (kAxisBits - 1);
constexpr int64_t kMaxImages = int64_t{1} << (62 - 2 * kAxisBits);
constexpr int kMaxWindow = 255;  // of a size, stride or dilation; its square is below kMaxExtent

TCVN_HOST_DEVICE constexpr Key make_key(int64_t image, int64_t row, int64_t column) {
  return (image * (1 << kAxisBits) + row) * (1 << kAxisBits) + column;
}
TCVN_HOST_DEVICE constexpr int64_t image_of(Key key) { return key >> (2 * kAxisBits); }
TCVN_HOST_DEVICE constexpr int row_of(Key key) { return key >> kAxisBits & ((1 << kAxisBits) - 1); }
TCVN_HOST_DEVICE constexpr int column_of(Key key) { return key & ((1 << kAxisBits) - 1); }

struct Axis {
  int size = 1;
  int stride = 1;
  int dilation = 1;

  // Output i's window starts at i * stride - padding. That centres it on i * stride, unless it
  // would then miss some of the `stride` positions that output i stands for.
  TCVN_HOST_DEVICE constexpr int padding() const {
    const int centred = (size - 1) / 2;
    const int covering = size > stride ? size - stride : 0;
    return dilation * (centred < covering ? centred : covering);
  }

  constexpr bool operator==(const Axis& other) const {
    return size == other.size && stride == other.stride && dilation == other.dilation;
  }
};

struct Window {
  Axis rows;
  Axis columns;

  TCVN_HOST_DEVICE constexpr int taps() const { return rows.size * columns.size; }
  TCVN_HOST_DEVICE constexpr bool strided() const { return rows.stride > 1 || columns.stride > 1; }

  // The output site that stands for an input site.
  TCVN_HOST_DEVICE constexpr Key output_of(Key input) const {
    return make_key(image_of(input), row_of(input) / rows.stride,
                    column_of(input) / columns.stride);
  }

  // The key under an output's first tap.
  TCVN_HOST_DEVICE constexpr Key corner_of(Key output) const {
    return make_key(image_of(output), row_of(output) * rows.stride - rows.padding(),
                    column_of(output) * columns.stride - columns.padding());
  }

  // From the corner's key to that under the tap in the given row and column of the window.
  TCVN_HOST_DEVICE constexpr Key step_to(int row, int column) const {
    return make_key(0, row * rows.dilation, column * columns.dilation);
  }

  constexpr bool operator==(const Window& other) const {
    return rows == other.rows && columns == other.columns;
  }
};

// Throws InputError unless the window is one that the kernels support.
void check(const Window& window);

}  // namespace tcvn
