// The pixel mapper and the classifier.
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

py::tuple to_python(const Scores& scores) {
  const auto array = [](const Table& table) {
    return py::array_t<float>({table.rows, table.columns}, table.values.data());
  };
  return py::make_tuple(array(scores.event), array(scores.event_fine), array(scores.prongs),
                        array(scores.prongs_coarse), array(scores.event_embedding),
                        array(scores.prong_embeddings));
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

py::tuple predict(const Classifier& classifier, const SliceBatch& batch, bool embeddings) {
  Scores scores;
  {
    const py::gil_scoped_release unlocked;
    scores = classifier.predict(batch, embeddings);
  }
  return to_python(scores);
}

py::tuple predict_dense(const Classifier& classifier, const std::vector<py::array>& slices,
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

py::tuple predict_sparse(const Classifier& classifier, const py::object& batch, bool embeddings) {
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

py::tuple make_maps(const std::array<Integers, 3>& counts, const std::array<Integers, 3>& hits,
                    const Packed<float>& energies, const std::array<Integers, 2>& associations,
                    const std::array<int, 3>& extents) {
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

  py::array_t<int32_t> windows({slices, int64_t{3}});
  int32_t* window_row = windows.mutable_data();
  SliceBatch batch;
  {
    const py::gil_scoped_release unlocked;
    Slice slice;
    for (int64_t i = 0; i < slices; ++i) try {
        slice.hits.resize(hit_runs.take(hit_counts[i]));
        slice.associations.resize(association_runs.take(association_counts[i]));
        slice.prong_count = prong_counts[i];
        for (Hit& next : slice.hits) next = {*plane++, *cell++, *view++, *energy++};
        for (Association& next : slice.associations) next = {*prong++, *hit++};
        const MapWindow window = append_maps(slice, {extents[0], extents[1], extents[2]}, batch);
        *window_row++ = window.first_plane;
        window_row = std::copy(window.first_cell.begin(), window.first_cell.end(), window_row);
      } catch (const InputError& error) {
        fail("slice ", i, ": ", error.what());
      }
  }
  require(hit_runs.left == 0 && association_runs.left == 0, "the counts leave ", hit_runs.left,
          " hits and ", association_runs.left, " associations over");
  return py::make_tuple(to_python(batch.slices), to_python(batch.prongs), windows);
}

}  // namespace

void bind_engine(py::module_& module) {
  module.attr("MODEL_FORMAT_VERSION") = kModelFormatVersion;
  module.def("sparsify", sparsify);
  module.def("make_maps", make_maps);
  sealed_class<Classifier>(module, "Engine")
      .def_static("load",
                  [](const py::bytes& file, const std::string& precision) {
                    const std::string_view bytes = file;
                    const py::gil_scoped_release unlocked;
                    return Classifier::from_bytes(bytes, precision_named(precision));
                  })
      .def("check", [](const Classifier& classifier,
                       const py::object& batch) { classifier.check(to_batch(batch)); })
      .def("predict_dense", predict_dense)
      .def("predict_sparse", predict_sparse);
}

}  // namespace tcvn::python
