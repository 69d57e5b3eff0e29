// The operators that run the engine on one slice. tcvn_reco/scoring/script_operators.py has their
// Python twins.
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

constexpr char kTablesSchema[] =
    "tables(Tensor model, str precision, Tensor values, Tensor? offsets, Tensor? pixels,"
    " str[] names, str note='') -> Tensor[]";
constexpr char kScoreSchema[] =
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
std::vector<Tensor> tables(const Tensor& model, std::string precision, const Tensor& values,
                           const OptionalTensor& offsets, const OptionalTensor& pixels,
                           std::vector<std::string> names, std::string /*note*/) {
  static Models models;
  const Classifier classifier = models.get(model, precision_named(precision));
  const SliceBatch batch = offsets && pixels
                               ? from_sparse(to_vector<int64_t>(*offsets),
                                             to_vector<int64_t>(*pixels), to_vector<float>(values))
                               : from_dense(values, classifier.map_shape());
  Scores scores = classifier.predict(batch, /*embeddings=*/true);
  scores.outputs["event_embedding"] = std::move(scores.event_embedding);
  scores.outputs["prong_embeddings"] = std::move(scores.prong_embeddings);
  std::vector<Tensor> result;
  for (const std::string& name : names) {
    require(scores.outputs.count(name), "the model gives no table ", name);
    result.push_back(to_tensor(scores.outputs[name]));
  }
  return result;
}

// Version 1 of the native export calls this one.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> score(
    const Tensor& model, std::string precision, const Tensor& values, const OptionalTensor& offsets,
    const OptionalTensor& pixels, std::string note) {
  const std::vector<Tensor> t = tables(
      model, precision, values, offsets, pixels,
      {"event", "event_fine", "prong_fine", "prong", "event_embedding", "prong_embeddings"}, note);
  return {t[0], t[1], t[2], t[3], t[4], t[5]};
}

torch::Library define_operators() {
  torch::Library library(torch::Library::FRAGMENT, "tcvn", {}, __FILE__, __LINE__);
  const auto define = [&](const std::string& name, const char* schema, auto kernel) {
    // Python may have defined it already, and a second definition would abort the process.
    if (c10::Dispatcher::singleton().findSchema({"tcvn::" + name, ""})) return;
    library.def(schema).impl(name.c_str(),
                             torch::dispatch(c10::DispatchKey::CPU, std::move(kernel)));
  };
  define("tables", kTablesSchema, TORCH_FN(tables));
  define("score", kScoreSchema, TORCH_FN(score));
  return library;
}

[[maybe_unused]] const bool kRegisteredOnLoad = (register_operators(), true);

}  // namespace

void register_operators() { static const torch::Library library = define_operators(); }

}  // namespace tcvn
