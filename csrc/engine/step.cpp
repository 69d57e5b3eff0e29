#include "engine/step.h"

namespace tcvn {

Sites& Geometry::start_images(int64_t images) {
  images_ = images;
  reusable_.reset();
  sites_.clear();
  return sites_;
}

int64_t Geometry::slide(const Window& window) {
  if (window.strided()) {
    coarsen(sites_, window, coarse_);
    rules_.connect(sites_, coarse_, window);
    sites_.swap(coarse_);
    reusable_.reset();
  } else if (!(reusable_ == window)) {
    rules_.connect(sites_, sites_, window);
    reusable_ = window;
  }
  return sites_.size();
}

int64_t Geometry::gather_images() {
  rules_.connect_images(sites_, images_);
  reusable_.reset();
  return images_;
}

void Chain::run(ConstMatrix in, Matrix out, Workspace& workspace) const {
  for (size_t first = 0, end = 0, turn = 0; first < steps_.size(); first = end, ++turn) {
    // Steps that only add columns share one matrix with the step before them.
    do ++end;
    while (end < steps_.size() && steps_[end]->extends_input());
    const int64_t rows = steps_[first]->prepare(workspace.geometry, in.rows);
    Buffer& buffer = workspace.results[nesting_][turn % 2];
    const Matrix shared =
        end == steps_.size() ? out : buffer.matrix(rows, steps_[end - 1]->width());
    for (size_t i = first; i < end; ++i) {
      const Matrix result = shared.column_range(0, steps_[i]->width());
      steps_[i]->run(in, result, workspace);
      in = result;
    }
  }
}

}  // namespace tcvn
