// MoE and QMoE: each token passes through the two projections of a few experts, whose results are mixed.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/elementwise/block.h"
#include "kernels/elementwise/unary.h"
#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/core/preparation.h"
#include "ops/core/schema.h"
#include "ops/experts/quantized_experts.h"
#include "ops/experts/routing.h"
#include "ops/gemm/steps.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;

constexpr size_t router_input = 1, first_weights_input = 2;
// Of QMoE.
constexpr size_t first_zero_points_input = 11, router_weights_input = 14, first_factors_input = 15;
/// How many floats are activated or mixed at once.
constexpr int64_t mixed_at_once = 256;

bool has_operand(const Node& node, size_t input) { return input < node.inputs.size() && node.inputs[input]; }

/// What a node's attributes say. The two projections are numbered 0 and 1.
struct Mixture {
  explicit Mixture(const Node& given);

  size_t weights_input(size_t projection) const { return first_weights_input + projection * (2 + quantized); }
  size_t bias_input(size_t projection) const { return weights_input(projection) + 1 + quantized; }
  /// The input or attribute that only providers take, or nothing.
  const char* obstacle() const;

  const Node& node;
  bool quantized, gated;
  int64_t bits[2] = {8, 8};  // as if each float were a byte
  int64_t block_size = 0;
  ExpertCoding coding = ExpertCoding::integers;
};

Mixture::Mixture(const Node& given)
    : node(given), quantized(node.has("quant_type")), gated(node.text("activation_type") == "swiglu") {
  if (!quantized) return;
  for (const size_t i : {0, 1}) {
    const char* const own = i == 0 ? "fc1_expert_weight_bits" : "fc2_expert_weight_bits";
    bits[i] = node.integer(node.has(own) ? own : "expert_weight_bits");
    check(bits[i] == 2 || bits[i] == 3 || bits[i] == 4 || bits[i] == 8,
          "weights must have 2, 3, 4 or 8 bits, not {}", bits[i]);
  }
  const std::string_view type = node.text("quant_type");
  if (type == "fp4" || type == "nvfp4") {
    coding = ExpertCoding::floats;
    block_size = type == "fp4" ? 32 : 16;
  } else if (node.integer("weights_prepacked") == 1 && bits[0] != 8) {
    coding = ExpertCoding::tiled_integers;
  }
  if (node.has("block_size") && node.integer("block_size") != 0) block_size = block_size_attribute(node);
}

const char* Mixture::obstacle() const {
  if (!has_word("relu gelu silu identity swiglu", node.text("activation_type"))) return "activation_type";
  if (gated && node.integer("swiglu_fusion") != 1) return "swiglu_fusion";
  if (is_set(node, "swiglu_limit_after_activation")) return "swiglu_limit_after_activation";
  if (has_operand(node, weights_input(2))) return "fc3_experts_weights";
  if (!quantized) return nullptr;
  if (coding == ExpertCoding::floats) {
    if (node.integer("weights_prepacked") != 1) return "weights_prepacked";
  } else if (node.text("quant_type") != "int") {
    return "quant_type";
  }
  return nullptr;
}

void refuse_provider_forms(const Mixture& mixture) {
  if (const char* obstacle = mixture.obstacle())
    fail(ErrorCode::not_implemented, "only a provider can run this node, because of its {}", obstacle);
}

/// The dimensions of a node's inputs, at load or at bind. Null if not even the rank is known.
using DimsOfInput = FunctionRef<const Dims*(size_t input)>;

/// Both projections, of which MoE uses the stacks.
using Projections = std::array<QuantizedExperts, 2>;

/// Checks the shapes of the weights, their scales and their zero points. Gives nothing if one is not known.
std::optional<Projections> projections_of(const Mixture& mixture, DimsOfInput dims_of) {
  const Node& node = mixture.node;
  bool are_known = true;
  const auto shape_of = [&](size_t input) {
    const Dims* dims = dims_of(input);
    std::optional<Shape> shape = dims ? to_numbers(*dims) : std::nullopt;
    are_known = are_known && shape;
    return shape ? std::move(*shape) : Shape();
  };
  using Sizes = std::initializer_list<int64_t>;
  const auto expect = [&](size_t input, Sizes expected, Sizes other = {}) {
    if (!has_operand(node, input)) return;
    const Shape shape = shape_of(input);
    check(!are_known || std::ranges::equal(shape, expected) ||
              (!shape.empty() && std::ranges::equal(shape, other)),
          "'{}' must have the shape {}, not {}", node.schema->input(input).name, Shape(expected), shape);
  };
  const Shape down = shape_of(mixture.weights_input(1));
  if (!are_known) return std::nullopt;
  check(down.size() == 3, "'fc2_experts_weights' must have rank 3, not {}", down.size());
  // The second scales tell the hidden size too, and are constants.
  const Dims *x = dims_of(0), *scales = mixture.quantized ? dims_of(mixture.weights_input(1) + 1) : nullptr;
  Dim width = x && !x->empty() ? x->back() : Dim::unknown();
  if (!width.known() && scales && scales->size() > 1) width = (*scales)[1];
  if (!width.known()) return std::nullopt;
  const int64_t count = down[0], hidden = width.value();
  const int64_t inner = checked_multiply(checked_multiply(down[1], down[2]), 8) / mixture.bits[1] /
                        std::max<int64_t>(hidden, 1);

  Projections projections;
  for (const size_t i : {0, 1}) {
    const size_t input = mixture.weights_input(i);
    const int64_t depth = i == 0 ? hidden : inner,
                  columns = i == 0 ? checked_multiply(inner, 1 + mixture.gated) : hidden;
    const int64_t bits = mixture.bits[i];
    QuantizedExperts& experts = projections[i] = {{count, depth, columns},
                                                  static_cast<int>(bits),
                                                  0,
                                                  mixture.coding,
                                                  {input, input + 1, first_zero_points_input + i}};
    const bool is_tiled = mixture.coding == ExpertCoding::tiled_integers;
    check(checked_multiply(depth, bits) % 8 == 0 &&
              (!is_tiled || (bits % 2 == 0 && bits < 8 && depth % 64 == 0 && columns * bits % 16 == 0)) &&
              (mixture.coding != ExpertCoding::floats || bits == 4),
          "{} by {} weights of {} bits do not fit their layout", columns, depth, bits);
    // Older exporters give the same bytes the shape of the transposed matrices.
    expect(input, {count, columns, depth * bits / 8},
           {count, depth, checked_multiply(columns, bits) % 8 == 0 ? columns * bits / 8 : -1});
    if (!mixture.quantized) continue;
    check(has_operand(node, input + 1), "the weights need scales");
    check(!has_operand(node, experts.inputs[2]) || (bits != 3 && mixture.coding != ExpertCoding::floats),
          "these weights take no zero points");
    if (shape_of(first_weights_input + 1).size() == 3 && mixture.block_size > 0) {
      experts.block_size = mixture.block_size;
      expect(input + 1, {count, columns, experts.blocks()});
      expect(experts.inputs[2], {count, columns, experts.zero_point_bytes()});
    } else {
      expect(input + 1, {count, columns}, {count, columns, 1});
      expect(experts.inputs[2], {count, experts.zero_point_bytes()});
    }
  }
  return are_known ? std::optional(projections) : std::nullopt;
}

std::optional<Projections> projections_of(const Mixture& mixture, const Inference& op) {
  return projections_of(mixture,
                        [&](size_t input) { return op.has_input(input) ? &op.dims(input) : nullptr; });
}

std::optional<Projections> projections_at_load(const Node& node) {
  const Mixture mixture(node);
  refuse_provider_forms(mixture);
  try {
    return projections_of(mixture, [&](size_t input) -> const Dims* {
      return has_operand(node, input) && node.inputs[input]->inferred.dims
                 ? &*node.inputs[input]->inferred.dims
                 : nullptr;
    });
  } catch (const Error&) {
    return std::nullopt;  // the shape rule reports it, if the node ever runs
  }
}

void infer_mixture(Inference& op) {
  same_shape(op);
  const Mixture mixture(op.node);
  if (mixture.obstacle()) return;
  const Dims& x = op.dims(0);
  check(x.size() == 2 || x.size() == 3, "the input must have rank 2 or 3, not {}", x.size());
  const std::optional<Projections> projections = projections_of(mixture, op);
  if (!projections) return;
  const int64_t count = (*projections)[0].stack.count, k = positive_attribute(op.node, "k");
  check(k <= count, "{} of {} experts cannot be chosen", k, count);
  for (const size_t input : {router_input, router_weights_input})
    check_dims(op, input, {product(std::span(x).first(x.size() - 1)), count});
  for (const size_t i : {0, 1}) {
    check_dims(op, mixture.bias_input(i), {count, (*projections)[i].stack.columns});
    if (mixture.coding == ExpertCoding::floats) check_dims(op, first_factors_input + i, {count});
    if (mixture.quantized)
      check(op.type(mixture.weights_input(i)) == u8, "the weights must be of type uint8");
  }
}

class ExpertActivation {
 public:
  explicit ExpertActivation(const Mixture& mixture)
      : gated_(mixture.gated),
        limit_(mixture.node.has("swiglu_limit") ? mixture.node.real("swiglu_limit") : INFINITY),
        beta_(mixture.node.real("activation_beta")) {
    const UnaryOperation functions[] = {{Unary::clamp, 0, INFINITY},
                                        {Unary::gelu_tanh},
                                        {Unary::swish, 1},
                                        {},
                                        {Unary::swish, mixture.node.real("activation_alpha")}};
    function_ = functions[choice_index(mixture.node, "activation_type", "relu gelu silu identity swiglu")];
  }

  /// In place. A gated one makes `count` values from as many pairs of a gate and a linear part.
  void apply(float* row, int64_t count) const {
    const auto map = [&](const UnaryOperation& function, float* values, int64_t length) {
      unary_.apply(function, values, 0, values, 0, 1, length);
    };
    if (!gated_) return map(function_, row, count);
    for (int64_t first = 0; first < count; first += mixed_at_once) {
      const int64_t length = std::min(mixed_at_once, count - first);
      float parts[2 * mixed_at_once + gather_slack / sizeof(float)];
      float* const linear = parts + length;
      blocks_.gather(parts, row + 2 * first, sizeof(float), 2, length, 1, 2);
      map({Unary::clamp, -INFINITY, limit_}, parts, length);
      map(function_, parts, length);
      map({Unary::clamp, -limit_, limit_}, linear, length);
      map({Unary::affine, 1, beta_}, linear, length);
      combine(Binary::mul, row + first, parts, linear, length);
    }
  }

  /// Adds `weight * row` to `sums`, and spoils the row.
  void mix(float* sums, float* row, float weight, int64_t count) const {
    unary_.apply({Unary::affine, weight}, row, 0, row, 0, 1, count);
    combine(Binary::add, sums, sums, row, count);
  }

 private:
  void combine(Binary operation, float* result, const float* a, const float* b, int64_t count) const {
    blocks_.binary[static_cast<size_t>(operation)]({result, {a, b}, count, {}});
  }

  const UnaryKernels& unary_ = kernels<UnaryKernels>();
  const BlockKernels& blocks_ = kernels<BlockKernels>();
  UnaryOperation function_;
  bool gated_;
  float limit_, beta_;
};

/// ONNX Runtime has three kernels, which route differently: for MoE, for the layouts that QMoE shares with
/// CUDA, and for QMoE's others.
RoutingRule routing_rule(const Mixture& mixture) {
  const int64_t k = mixture.node.integer("k");
  const bool normalizes = mixture.node.integer("normalize_routing_weights") == 1;
  const bool has_weights = has_operand(mixture.node, router_weights_input);
  if (!mixture.quantized) return {k, normalizes, true, 0.0f};
  if (mixture.coding != ExpertCoding::integers || mixture.bits[0] == 3)
    return {k, normalizes && !has_weights, false};
  return {k, normalizes || !has_weights, true, 1e-8f};
}

using GemmOfProjection =
    FunctionRef<OwnedExpertGemm(size_t projection, const QuantizedExperts&, int64_t rows, Ref bias)>;

/// A token's results are added in the order of its experts, however the rows fall into waves.
void emit_mixture(Binding& op, GemmOfProjection gemm_of) {
  const Mixture mixture(op.node);
  refuse_provider_forms(mixture);
  const Projections projections = projections_of(mixture, op).value();
  const RoutingRule rule = routing_rule(mixture);
  const int64_t tokens = op.shape(router_input)[0], rows = checked_multiply(tokens, rule.k);
  const int64_t hidden = projections[0].stack.depth, inner = projections[1].stack.depth;
  const Routes routes =
      route_tokens(op, rule, op.input_as(router_input, f32), op.input_as(router_weights_input, f32).ref);
  const auto gemm = [&](size_t i) {
    return gemm_of(i, projections[i], rows, op.input_as(mixture.bias_input(i), f32).ref);
  };
  OwnedExpertGemm up = gemm(0), down = gemm(1);
  const ExpertSorter sorter(op, rows, *up, *down);
  const double operations = up->operations() + down->operations();
  const int threads = op.threads_for(0.2 * static_cast<double>(std::min<int64_t>(rows, 64) * hidden));
  op.step(
      [=, k = rule.k, up = std::move(up), down = std::move(down), activation = ExpertActivation(mixture),
       x = op.input_as(0, f32).ref, y = op.output_as(0, f32).ref](Run& run) {
        std::fill_n(run.data<float>(y), tokens * hidden, 0.0f);
        sorter.for_each_wave(run, run.data<int64_t>(routes.experts), [&](const Wave& wave) {
          const auto token_of = [&](Ref matrix, int64_t row) {
            return run.data<float>(matrix) + wave.origins[row] / k * hidden;
          };
          up->multiply(run, wave, [&](int64_t row) { return token_of(x, row); });
          down->multiply(run, wave, [&](int64_t row) {
            activation.apply(up->result(run, row), inner);
            return up->result(run, row);
          });
          run.parallel_ranges(threads, hidden, mixed_at_once, [&](int64_t begin, int64_t end, int) {
            for (int64_t row = 0; row < std::ssize(wave.origins); ++row) {
              activation.mix(token_of(y, row) + begin, down->result(run, row) + begin,
                             run.data<float>(routes.weights)[wave.origins[row]], end - begin);
            }
          });
        });
      },
      operations);
}

/// By projection. MoE has only the values.
using PackedProjections = std::array<QuantizedExperts::Packed, 2>;

std::shared_ptr<const void> prepare_moe(Preparation& op) {
  const std::optional<Projections> projections = projections_at_load(op.node);
  auto packed = std::make_shared<PackedProjections>();
  for (size_t i = 0; i < 2 && projections; ++i)
    (*packed)[i].items[0] =
        pack_float_experts(op, (*projections)[i].inputs[0], (*projections)[i].stack, true);
  return packed;
}

void bind_moe(Binding& op) {
  const auto* packed = op.prepared<PackedProjections>();
  emit_mixture(op, [&](size_t i, const QuantizedExperts& experts, int64_t rows, Ref bias) {
    return float_expert_gemm(op, experts.inputs[0], experts.stack, true,
                             packed ? (*packed)[i].items[0].get() : nullptr, rows, bias);
  });
}

std::shared_ptr<const void> prepare_qmoe(Preparation& op) {
  const std::optional<Projections> projections = projections_at_load(op.node);
  if (!projections) return nullptr;
  auto packed = std::make_shared<PackedProjections>();
  for (const size_t i : {0, 1}) (*packed)[i] = (*projections)[i].pack(op);
  return packed;
}

void bind_qmoe(Binding& op) {
  const auto* packed = op.prepared<PackedProjections>();
  emit_mixture(op, [&](size_t i, const QuantizedExperts& experts, int64_t rows, Ref bias) {
    const Ref factors =
        experts.coding == ExpertCoding::floats ? op.input(first_factors_input + i).ref : Ref();
    return experts.gemm(op, packed ? &(*packed)[i] : nullptr, rows, bias, factors);
  });
}

}  // namespace

#define MIXTURE_ATTRIBUTES                                                                \
  "activation_type:string=relu activation_alpha:float=1 activation_beta:float=0 k:int=1 " \
  "normalize_routing_weights:int=0 swiglu_fusion:int=0 swiglu_limit:float? "              \
  "swiglu_limit_after_activation:int=0 use_sparse_mixer:int=0"

extern const Operator op_ms_MoE = {
    .name = "MoE",
    .domain = microsoft_domain,
    .inputs =
        "input:T router_probs:T fc1_experts_weights:T fc1_experts_bias:T? fc2_experts_weights:T "
        "fc2_experts_bias:T? fc3_experts_weights:T? fc3_experts_bias:T?",
    .outputs = "output:T",
    .types = "T=float|float16|bfloat16",
    .attributes = MIXTURE_ATTRIBUTES,
    .narrow_inputs = "fc1_experts_weights:constant fc2_experts_weights:constant",
    .infer = infer_mixture,
    .bind = bind_moe,
    .prepare = prepare_moe,
    .traits = {.cost = Cost::heavy, .flattens_rows = true, .row_inputs = inputs_at<0, router_input>},
};

extern const Operator op_ms_QMoE = {
    .name = "QMoE",
    .domain = microsoft_domain,
    .inputs =
        "input:T router_probs:T fc1_experts_weights:T1 fc1_scales:T2? fc1_experts_bias:T? "
        "fc2_experts_weights:T1 fc2_scales:T2? fc2_experts_bias:T? fc3_experts_weights:T1? "
        "fc3_scales:T2? fc3_experts_bias:T? fc1_zero_points:T1? fc2_zero_points:T1? fc3_zero_points:T1? "
        "router_weights:T? fc1_global_scale:T4? fc2_global_scale:T4? fc1_act_scale:T4? "
        "fc2_act_scale:T4? fc1_act_block_scale:T2? fc2_act_block_scale:T2?",
    .outputs = "output:T",
    .types =
        "T=float|float16|bfloat16 T1=uint8|float8e4m3fn "
        "T2=float|float16|bfloat16|float8e8m0|float8e4m3fn T4=float",
    .attributes = MIXTURE_ATTRIBUTES
    " accuracy_level:int=0 block_size:int? expert_weight_bits:int=4 "
    "fc1_expert_weight_bits:int? fc2_expert_weight_bits:int? fc3_expert_weight_bits:int? "
    "quant_type:string=int weights_prepacked:int=-1",
    .narrow_inputs = "fc1_scales fc2_scales",
    .infer = infer_mixture,
    .bind = bind_qmoe,
    .prepare = prepare_qmoe,
    .traits = {.cost = Cost::heavy,
               .flattens_rows = true,
               .row_inputs = inputs_at<0, router_input, router_weights_input>},
};

#undef MIXTURE_ATTRIBUTES

}  // namespace lissom
