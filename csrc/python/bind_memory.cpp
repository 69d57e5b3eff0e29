// Memory for training's features and gradients, kept from one step to the next.
//
// The C library gives large arrays back to the system when they are freed. Taking them again a
// page at a time would cost a quarter of a step, and cannot be shared among threads.
#include <sys/mman.h>

#include <map>
#include <memory>

#include "python/arrays.h"

namespace tcvn::python {
namespace {

struct Pages {
  explicit Pages(size_t size)
      : bytes(size),
        data(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(data, bytes, MADV_HUGEPAGE);
#endif
  }
  Pages(const Pages&) = delete;
  ~Pages() { munmap(data, bytes); }

  size_t bytes;
  void* data;
};

// By size, and guarded by the GIL. It is never destroyed, since arrays can outlive statics.
auto& spare = *new std::multimap<size_t, std::unique_ptr<Pages>>;

std::unique_ptr<Pages> take(size_t bytes) {
  const auto fitting = spare.lower_bound(bytes);
  if (fitting != spare.end() && fitting->first <= 2 * bytes) {
    return std::move(spare.extract(fitting).mapped());
  }
  // The new pages replace the next smaller, so that growing batches leave no trail of them.
  if (fitting != spare.begin()) spare.erase(std::prev(fitting));
  return std::make_unique<Pages>(bytes + bytes / 8);
}

void give_back(void* pages) {
  spare.emplace(static_cast<Pages*>(pages)->bytes, static_cast<Pages*>(pages));
}

py::array_t<float> empty(int64_t rows, int64_t columns) {
  require(rows > 0 && columns > 0 && rows <= (int64_t{1} << 40) / columns, "cannot hold ", rows,
          " rows of ", columns, " channels");
  Pages* pages = take(rows * columns * sizeof(float)).release();
  return py::array_t<float>({rows, columns}, static_cast<float*>(pages->data),
                            py::capsule(pages, give_back));
}

}  // namespace

void bind_memory(py::module_& module) {
  module.def("empty", empty);
  module.def(
      "release_memory", [] { spare.clear(); },
      "Give the system back the memory that the CPU kernels keep between steps.");
}

}  // namespace tcvn::python
