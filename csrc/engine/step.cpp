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
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = *steps_[i];
    const int64_t rows = step.prepare(workspace.geometry, in.rows);
    Buffer& buffer = workspace.results[nesting_][i % 2];
    const Matrix result = i + 1 == steps_.size() ? out : buffer.matrix(rows, step.width());
    step.run(in, result, workspace);
    in = result;
  }
}

}  // namespace tcvn
