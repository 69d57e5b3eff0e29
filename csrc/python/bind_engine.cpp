// The pixel mapper, the choice of prongs, and the classifier.
#include <optional>
#include <variant>

#include "engine/model_file.h"
#include "python/arrays.h"
#include "tcvn/classifier.h"
#include "tcvn/pixel_mapper.h"

namespace tcvn::python {
namespace {

using Integers = Packed<int64_t>;

py::tuple to_python(const SparseMaps& maps) {
  return py::make_tuple(to_array(maps.offsets), to_array(maps.pixels), to_array(maps.values));
}

SparseMaps from_python(const py::handle& maps) {
  return {to_vector<int64_t>(maps.attr("offsets"), "offsets"),
          to_vector<int32_t>(maps.attr("pixels"), "pixels"),
          to_vector<float>(maps.attr("values"), "values")};
}

// In the order of `Declaration.tables`.
py::list to_python(const Scores& scores, const std::vector<OutputSpec>& outputs) {
  py::list arrays;
  const auto append = [&](const Table& table) {
    arrays.append(py::array_t<float>({table.rows, table.columns}, table.values.data()));
  };
  for (const OutputSpec& output : outputs) {
    for (const std::string& name : output.tables()) append(scores.outputs.at(name));
  }
  append(scores.event_embedding);
  append(scores.prong_embeddings);
  return arrays;
}

// Calls visit(values) with the array as bytes if that is what it holds, and otherwise as floats.
template <class Visit>
void with_values(const py::array& array, Visit visit) {
  if (py::array_t<uint8_t>::check_(array)) return visit(Packed<uint8_t>(array).data());
  visit(Packed<float>(array).data());
}

py::tuple sparsify(const py::array& dense) {
  require(dense.ndim() == 2, "expected one flattened map a row");
  SparseMaps maps;
  with_values(dense,
              [&](auto* values) { maps.append_dense(values, dense.shape(0), dense.shape(1)); });
  return to_python(maps);
}

py::list predict(const Classifier& classifier, const SliceBatch& batch, bool embeddings) {
  Scores scores;
  {
    const py::gil_scoped_release unlocked;
    scores = classifier.predict(batch, embeddings);
  }
  return to_python(scores, classifier.outputs());
}

py::list predict_dense(const Classifier& classifier, const std::vector<py::array>& slices,
                       bool embeddings) {
  const MapShape& shape = classifier.map_shape();
  SliceBatch batch;
  for (const py::array& maps : slices) {
    if (maps.ndim() != 4 || maps.shape(1) != shape.views || maps.shape(2) != shape.rows ||
        maps.shape(3) != shape.columns) {
      fail("expected a slice's maps in the shape (1 + prongs, ", shape.views, ", ", shape.rows,
           ", ", shape.columns, "), got ", std::string(py::str(maps.attr("shape"))));
    }
    with_values(maps, [&](auto* values) { batch.append_dense(values, maps.shape(0), shape); });
  }
  return predict(classifier, batch, embeddings);
}

SliceBatch to_batch(const py::object& batch) {
  return {from_python(batch.attr("slices")), from_python(batch.attr("prongs")),
          to_vector<int64_t>(batch.attr("prong_counts"), "prong_counts")};
}

py::list predict_sparse(const Classifier& classifier, const py::object& batch, bool embeddings) {
  return predict(classifier, to_batch(batch), embeddings);
}

// Hands out consecutive runs of some flat columns.
struct Runs {
  const char* name;
  int64_t left;

  int64_t take(int64_t count) {
    require(count >= 0 && count <= left, "its count of ", name, " is ", count, ", but ", left,
            " are left");
    left -= count;
    return count;
  }
};

// Calls visit(i) for each slice, without the GIL. A fault becomes a SliceError at that position.
template <class Visit>
void for_each_slice(int64_t slices, Visit visit) {
  int64_t i = 0;
  try {
    const py::gil_scoped_release unlocked;
    for (; i < slices; ++i) visit(i);
  } catch (const InputError& error) {
    const py::object type = py::module_::import("tcvn_reco.errors").attr("SliceError");
    py::set_error(type, type(i, error.what()));
    throw py::error_already_set();
  }
}

std::variant<NovaRule, DuneRule> to_rule(const py::object& rule) {
  if (rule.attr("name").cast<std::string>() == "nova") {
    return NovaRule{rule.attr("energy_per_count").cast<double>()};
  }
  const auto integer = [&](const char* name) { return rule.attr(name).cast<int64_t>(); };
  return DuneRule{integer("wires_per_pixel"), integer("ticks_per_pixel"),
                  to_vector<int64_t>(rule.attr("wires_before"), "wires_before"),
                  integer("ticks_before")};
}

void write(const MapWindow& window, int32_t*& row) {
  *row++ = window.first_plane;
  for (const int32_t cell : window.first_cell) *row++ = cell;
}

void write(const std::vector<WirePoint>& window, int32_t*& row) {
  for (const WirePoint& first : window) *row++ = first.wire;
  for (const WirePoint& first : window) *row++ = first.tick;
}

py::tuple make_maps(const std::array<Integers, 3>& counts, const std::array<Integers, 3>& hits,
                    const Packed<float>& energies, const std::array<Integers, 2>& associations,
                    const std::array<Integers, 2>& vertices, const std::array<int, 3>& extents,
                    const py::object& map_rule) {
  const int64_t slices = counts[0].size();
  Runs hit_runs{"hits", energies.size()}, association_runs{"associations", associations[0].size()};
  const int64_t* hit_counts = vector_data(counts[0], "hit_counts", slices);
  const int64_t* prong_counts = vector_data(counts[1], "prong_counts", slices);
  const int64_t* association_counts = vector_data(counts[2], "assn_counts", slices);
  const int64_t* plane = vector_data(hits[0], "plane", hit_runs.left);
  const int64_t* cell = vector_data(hits[1], "cell", hit_runs.left);
  const int64_t* view = vector_data(hits[2], "view", hit_runs.left);
  const float* energy = vector_data(energies, "energy", hit_runs.left);
  const int64_t* prong = vector_data(associations[0], "assn_prong", association_runs.left);
  const int64_t* hit = vector_data(associations[1], "assn_hit", association_runs.left);
  const auto rule = to_rule(map_rule);
  const MapShape shape{extents[0], extents[1], extents[2]};
  const int64_t vertex_views = std::holds_alternative<DuneRule>(rule) ? shape.views : 0;
  const int64_t* wire = vector_data(vertices[0], "vertex_wire", slices * vertex_views);
  const int64_t* tick = vector_data(vertices[1], "vertex_tick", slices * vertex_views);

  py::array_t<int32_t> windows({slices, vertex_views ? 2 * vertex_views : 3});
  int32_t* window_row = windows.mutable_data();
  SliceBatch batch;
  Slice slice;
  slice.vertex.resize(vertex_views);
  for_each_slice(slices, [&](int64_t i) {
    slice.hits.resize(hit_runs.take(hit_counts[i]));
    slice.associations.resize(association_runs.take(association_counts[i]));
    slice.prong_count = prong_counts[i];
    for (Hit& next : slice.hits) next = {*plane++, *cell++, *view++, *energy++};
    for (Association& next : slice.associations) next = {*prong++, *hit++};
    for (WirePoint& next : slice.vertex) next = {*wire++, *tick++};
    std::visit([&](auto& one) { write(append_maps(slice, shape, batch, one), window_row); }, rule);
  });
  require(hit_runs.left == 0 && association_runs.left == 0, "the counts leave ", hit_runs.left,
          " hits and ", association_runs.left, " associations over");
  return py::make_tuple(to_python(batch.slices), to_python(batch.prongs), windows);
}

py::tuple choose_all(const Integers& slice_sizes, const Integers& prong_sizes,
                     const Integers& prong_counts, const std::optional<Packed<double>>& energies,
                     const py::object& settings) {
  const ProngChoice choice{settings.attr("limit").cast<int64_t>(),
                           settings.attr("order").cast<std::string>() == "energy",
                           settings.attr("blanks").cast<bool>()};
  const int64_t slices = slice_sizes.size();
  Runs prong_runs{"prongs", prong_sizes.size()};
  const int64_t *filled = slice_sizes.data(), *size = prong_sizes.data();
  const int64_t* counts = vector_data(prong_counts, "prong_counts", slices);
  const double* energy = energies ? vector_data(*energies, "energies", prong_runs.left) : nullptr;

  std::vector<Status> slice_status, prong_status;
  std::vector<ProngSummary> prongs;
  for_each_slice(slices, [&](int64_t i) {
    prongs.resize(prong_runs.take(counts[i]));
    for (ProngSummary& next : prongs) next = {*size++ == 0, energy ? *energy++ : 0};
    slice_status.push_back(choose(filled[i] == 0, prongs, choice, prong_status));
  });
  const auto codes = [](const std::vector<Status>& status) {
    return py::array_t<int32_t>(status.size(), reinterpret_cast<const int32_t*>(status.data()));
  };
  return py::make_tuple(codes(slice_status), codes(prong_status));
}

}  // namespace

void bind_engine(py::module_& module) {
  module.attr("MODEL_FORMAT_VERSION") = kModelFormatVersion;
  module.def("sparsify", sparsify);
  module.def("make_maps", make_maps);
  module.def("choose", choose_all);
  sealed_class<Classifier>(module, "Engine")
      .def_static("load",
                  [](const py::bytes& file, const std::string& precision) {
                    const std::string_view bytes = file;
                    const py::gil_scoped_release unlocked;
                    return Classifier::from_bytes(bytes, precision_named(precision));
                  })
      .def_property_readonly("declaration", &Classifier::declaration)
      .def("check", [](const Classifier& classifier,
                       const py::object& batch) { classifier.check(to_batch(batch)); })
      .def("predict_dense", predict_dense)
      .def("predict_sparse", predict_sparse);
}

}  // namespace tcvn::python
