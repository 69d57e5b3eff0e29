// tcvn::score, which runs the engine on one slice. tcvn_reco/export/native.py is its Python twin.
#include "tcvn/operators.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "tcvn/classifier.h"

namespace tcvn {
namespace {

using at::Tensor;
// c10::optional in libtorch 2.1, and std::optional later.
using OptionalTensor = decltype(c10::IValue().toOptional<Tensor>());
using Tables = std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>;

constexpr char kSchema[] =
    "score(Tensor model, str precision, Tensor values, Tensor? offsets, Tensor? pixels,"
    " str note='') -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";

// A model is loaded by the first call that names its bytes, and forgotten some time after they
// are freed.
class Models {
 public:
  Classifier get(const Tensor& bytes, Precision precision) {
    require(bytes.scalar_type() == at::kByte && bytes.is_contiguous(), "a model must be bytes");
    const std::string_view contents(static_cast<const char*>(bytes.data_ptr()), bytes.numel());
    const std::lock_guard lock(mutex_);
    entries_.remove_if([](const Entry& entry) { return entry.storage.expired(); });
    for (const Entry& entry : entries_) {
      if (entry.contents.data() == contents.data() && entry.contents.size() == contents.size() &&
          entry.precision == precision) {
        return entry.classifier;
      }
    }
    entries_.push_back({bytes.storage().getWeakStorageImpl(), contents, precision,
                        Classifier::from_bytes(contents, precision)});
    return entries_.back().classifier;
  }

 private:
  struct Entry {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    std::string_view contents;
    Precision precision;
    Classifier classifier;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor packed = tensor.contiguous();
  return {packed.data_ptr<T>(), packed.data_ptr<T>() + packed.numel()};
}

SliceBatch from_dense(const Tensor& maps, const MapShape& shape) {
  require(maps.dim() == 4 && maps.sizes().slice(1).equals({shape.views, shape.rows, shape.columns}),
          "expected a slice's maps in the shape (1 + prongs, ", shape.views, ", ", shape.rows, ", ",
          shape.columns, "), got ", maps.sizes());
  SliceBatch batch;
  batch.append_dense(maps.contiguous().data_ptr<float>(), maps.size(0), shape);
  return batch;
}

SliceBatch from_sparse(const std::vector<int64_t>& offsets, const std::vector<int64_t>& pixels,
                       const std::vector<float>& values) {
  require(offsets.size() >= 2 && offsets.front() == 0 &&
              std::is_sorted(offsets.begin(), offsets.end()) &&
              offsets.back() == static_cast<int64_t>(pixels.size()) &&
              pixels.size() == values.size(),
          "the offsets must ascend from 0 to the number of pixels and values");
  SliceBatch batch;
  for (size_t map = 0; map + 1 < offsets.size(); ++map) {
    SparseMaps& maps = map == 0 ? batch.slices : batch.prongs;
    for (int64_t i = offsets[map]; i < offsets[map + 1]; ++i) {
      require(pixels[i] == static_cast<int32_t>(pixels[i]), "pixel ", pixels[i],
              " is outside the map");
      maps.pixels.push_back(static_cast<int32_t>(pixels[i]));
      maps.values.push_back(values[i]);
    }
    maps.close_map();
  }
  batch.prong_counts.push_back(batch.prongs.size());
  return batch;
}

Tensor to_tensor(const Table& table) {
  const Tensor tensor = at::detail::empty_cpu({table.rows, table.columns}, at::kFloat);
  std::copy(table.values.begin(), table.values.end(), tensor.data_ptr<float>());
  return tensor;
}

// `values` are dense maps, unless offsets and pixels make them the fields of SparseMaps.
Tables score(const Tensor& model, std::string precision, const Tensor& values,
             const OptionalTensor& offsets, const OptionalTensor& pixels, std::string /*note*/) {
  static Models models;
  const Classifier classifier = models.get(model, precision_named(precision));
  const SliceBatch batch = offsets && pixels
                               ? from_sparse(to_vector<int64_t>(*offsets),
                                             to_vector<int64_t>(*pixels), to_vector<float>(values))
                               : from_dense(values, classifier.map_shape());
  const Scores scores = classifier.predict(batch, /*embeddings=*/true);
  return {to_tensor(scores.event),           to_tensor(scores.event_fine),
          to_tensor(scores.prongs),          to_tensor(scores.prongs_coarse),
          to_tensor(scores.event_embedding), to_tensor(scores.prong_embeddings)};
}

torch::Library define_operators() {
  torch::Library library(torch::Library::FRAGMENT, "tcvn", {}, __FILE__, __LINE__);
  // Python may have defined it already, and a second definition would abort the process.
  if (!c10::Dispatcher::singleton().findSchema({"tcvn::score", ""})) {
    library.def(kSchema).impl("score", torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(score)));
  }
  return library;
}

[[maybe_unused]] const bool kRegisteredOnLoad = (register_operators(), true);

}  // namespace

void register_operators() { static const torch::Library library = define_operators(); }

}  // namespace tcvn
