#include "engine/loader.h"

#include <sys/mman.h>

#include <utility>

#include "cpu/rounding.h"
#include "engine/steps.h"
#include "tcvn/error.h"

namespace tcvn {
namespace {

// Pooling needs no weights, so only these limits keep a small file from asking for all memory.
constexpr int64_t kMaxWidth = 16384, kMaxImageWidth = 4096, kMaxEngineWindow = 31;

template <class Function>
std::unique_ptr<const Step> row_step(int64_t width, Function function) {
  return std::make_unique<RowStep<Function>>(width, std::move(function));
}

std::unique_ptr<const Step> activation_step(const Kernels* kernels, const NormAct& norm) {
  return row_step(norm.channels(), [=](ConstMatrix in, Matrix out, Workspace&) {
    kernels->activate(in, norm.activation(), out);
  });
}

bool is_convolution(const Json& op) {
  return op["op"].string() == "conv" || op["op"].string() == "linear";
}

bool is_pooling(const Json& op) {
  return op["op"].string() == "pool" || op["op"].string() == "global_pool";
}

Window read_window(const Json& op, const Flow& flow, int nesting) {
  const auto axis = [&](int i) {
    const auto read = [&](const char* key) {
      return static_cast<int>(op[key].items(2)[i].integer(1, kMaxEngineWindow));
    };
    return Axis{read("size"), read("stride"), read("dilation")};
  };
  const Window window{axis(0), axis(1)};
  check(window);
  require<ModelError>(flow.rows == Rows::kSites, "a window comes after global pooling");
  require<ModelError>(nesting == 0 || !window.strided(), "a stride inside a block");
  return window;
}

}  // namespace

char* WeightStore::allocate(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (bytes > left_) {
    // Pages that are never touched cost nothing, so a block can be generous.
    left_ = round_up(std::max(bytes, 16 * kHugePage), kHugePage);
    next_ =
        blocks_.emplace_back(static_cast<char*>(std::aligned_alloc(kHugePage, left_)), std::free)
            .get();
    if (!next_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(next_, left_, MADV_HUGEPAGE);
#endif
  }
  left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

Loader::Loader(ModelFile& file, WeightStore& store, Precision precision, int images_per_map)
    : file_(file),
      store_(store),
      kernels_(active_kernels()),
      precision_(precision),
      images_per_map_(images_per_map) {}

Chain Loader::chain(const Json& operators, Flow& flow, int nesting) {
  require<ModelError>(nesting < Workspace::kMaxNesting, "blocks are nested too deeply");
  const std::vector<Json>& ops = operators.items();
  require<ModelError>(!ops.empty(), "an operator list is empty");
  std::vector<StepPointer> steps;
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    // Convolutions and pooling apply the norm before them on the way in.
    std::optional<NormAct> norm;
    if ((*op)["op"].string() == "norm_act" && op + 1 != ops.end() &&
        (is_convolution(op[1]) || is_pooling(op[1]))) {
      norm = norm_act(*op++, flow.width);
    }
    steps.push_back(is_convolution(*op) ? convolution(*op, flow, nesting, std::move(norm))
                    : is_pooling(*op)   ? pooling(*op, flow, nesting, std::move(norm))
                                        : step(*op, flow, nesting));
    flow.width = steps.back()->width();
    const int64_t limit = flow.rows <= Rows::kViews ? kMaxImageWidth : kMaxWidth;
    require<ModelError>(flow.width <= limit, "a layer has more than ", limit, " channels");
  }
  return Chain(std::move(steps), nesting);
}

Loader::StepPointer Loader::step(const Json& op, Flow& flow, int nesting) {
  const std::string& name = op["op"].string();
  const Kernels* kernels = &kernels_;
  if (name == "dense_block") return dense_block(op, flow, nesting);
  if (name == "residual") return residual(op, flow, nesting);
  if (name == "attention") return attention(op, flow);
  if (name == "layer_norm") return layer_norm(op, flow);
  if (name == "append") return append(op, flow);
  if (name == "gelu") {
    return row_step(flow.width, [kernels](auto in, auto out, auto&) { kernels->gelu(in, out); });
  }
  if (name == "relu") {
    return activation_step(kernels, NormAct(flow.width, /*slope=*/0));
  }
  if (name == "norm_act") return activation_step(kernels, norm_act(op, flow.width));
  require<ModelError>(name == "join_views", "unknown operator '", name, "'");
  require<ModelError>(flow.rows == Rows::kViews && nesting == 0, "join_views is out of place");
  flow.rows = Rows::kMaps;
  return std::make_unique<JoinViewsStep>(flow.width, images_per_map_);
}

Loader::StepPointer Loader::convolution(const Json& op, const Flow& flow, int nesting,
                                        std::optional<NormAct> norm) {
  ModelFile::Tensor weight = file_.take(op["weight"]);
  const bool linear = op["op"].string() == "linear";
  const int64_t outputs = weight.shape.empty() ? 0 : linear ? weight.shape[0] : weight.shape.back();
  std::vector<int64_t> expected{outputs, flow.width};
  std::optional<Window> window;
  if (!linear) {
    window = read_window(op, flow, nesting);
    expected = {window->rows.size, window->columns.size, flow.width, outputs};
    if (*window == Window{}) window.reset();
  }
  require<ModelError>(weight.shape == expected, "tensor '", op["weight"].string(),
                      "' does not fit its window and its ", flow.width, " input channels");

  using Form = PackedWeights::Form;
  PackedWeights packed(kernels_, {window ? window->taps() : 1, flow.width, outputs, linear},
                       precision_ == Precision::kInt8 ? Form::kInt8 : Form::kFloat32);
  if (packed.quantized()) {
    if (!norm) norm.emplace(flow.width);
    norm->multiply_by(level_inputs(packed.shape(), weight.values.data()).data());
  }
  packed.pack(weight.values.data(), store_.allocate(packed.bytes()));
  std::vector<float> bias;
  if (const Json* name = op.find("bias")) bias = file_.take_vector(*name, outputs);
  return std::make_unique<ConvStep>(outputs, std::move(norm), window, packed, std::move(bias));
}

Loader::StepPointer Loader::pooling(const Json& op, Flow& flow, int nesting,
                                    std::optional<NormAct> norm) {
  std::vector<Reduction> reductions;
  for (const Json& name : op["reductions"].items()) {
    reductions.push_back(reduction_named(name.string()));
  }
  require<ModelError>(!reductions.empty(), "a pooling layer has no reduction");
  std::optional<Window> window;
  if (op["op"].string() == "pool") {
    window = read_window(op, flow, nesting);
  } else {
    require<ModelError>(flow.rows == Rows::kSites && nesting == 0, "global_pool is out of place");
    flow.rows = Rows::kViews;
  }
  return std::make_unique<PoolStep>(kernels_, flow.width, std::move(norm), window,
                                    std::move(reductions));
}

Loader::StepPointer Loader::dense_block(const Json& op, const Flow& flow, int nesting) {
  std::vector<Chain> layers;
  int64_t width = flow.width;
  for (const Json& layer : op["layers"].items()) {
    Flow inner{flow.rows, width};
    width += layers.emplace_back(chain(layer, inner, nesting + 1)).width();
  }
  return std::make_unique<DenseBlockStep>(width, std::move(layers));
}

Loader::StepPointer Loader::residual(const Json& op, const Flow& flow, int nesting) {
  Flow inner = flow;
  Chain branch = chain(op["branch"], inner, nesting + 1);
  require<ModelError>(inner.width == flow.width, "a residual branch changes the width");
  return row_step(flow.width, [kernels = &kernels_, branch = std::move(branch)](
                                  ConstMatrix in, Matrix out, Workspace& workspace) {
    branch.run(in, out, workspace);
    kernels->add(in, out);
  });
}

Loader::StepPointer Loader::attention(const Json& op, const Flow& flow) {
  const int heads = op["heads"].integer(1, kMaxWidth);
  require<ModelError>(flow.rows == Rows::kTokens, "attention outside the encoder");
  require<ModelError>(flow.width % (3 * heads) == 0, flow.width,
                      " channels do not divide into queries, keys and values for ", heads,
                      " heads");
  return row_step(flow.width / 3,
                  [kernels = &kernels_, heads](ConstMatrix in, Matrix out, Workspace& workspace) {
                    const std::vector<int64_t>& offsets = workspace.geometry.slice_offsets;
                    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
                      const int64_t count = offsets[i + 1] - offsets[i];
                      kernels->attend({in.row_range(offsets[i], count), heads, count, nullptr},
                                      nullptr, out.row_range(offsets[i], count));
                    }
                  });
}

Loader::StepPointer Loader::layer_norm(const Json& op, const Flow& flow) {
  return row_step(flow.width,
                  [kernels = &kernels_, weight = file_.take_vector(op["weight"], flow.width),
                   bias = file_.take_vector(op["bias"], flow.width),
                   epsilon = op["epsilon"].positive()](auto in, auto out, auto&) {
                    kernels->layer_norm(in, weight.data(), bias.data(), epsilon, out);
                  });
}

Loader::StepPointer Loader::append(const Json& op, const Flow& flow) {
  std::vector<float> vector = file_.take(op["vector"]).values;
  const int64_t extra = vector.size();
  return row_step(flow.width + extra, [kernels = &kernels_, extra, vector = std::move(vector)](
                                          ConstMatrix in, Matrix out, Workspace&) {
    copy(in, out);
    kernels->fill(vector.data(), out.column_range(in.columns, extra));
  });
}

NormAct Loader::norm_act(const Json& op, int64_t channels) {
  const auto read = [&](const char* key) { return file_.take_vector(op[key], channels); };
  const auto mean = read("running_mean"), variance = read("running_var");
  require<ModelError>(*std::min_element(variance.begin(), variance.end()) >= 0, "tensor '",
                      op["running_var"].string(), "' holds a negative variance");
  const auto weight = read("weight"), bias = read("bias"), slope = read("slope");
  return NormAct(channels, {mean.data(), variance.data(), weight.data(), bias.data(), slope.data()},
                 op["epsilon"].positive());
}

}  // namespace tcvn
