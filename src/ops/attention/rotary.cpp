#include "ops/attention/rotary.h"

#include <algorithm>

#include "base/types/convert.h"
#include "kernels/attention/rotation.h"
#include "ops/core/work_meter.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

void rotate_neighbours(float* out, const float* x, const float* cosines, const float* sines, int64_t pairs) {
  for (int64_t i = 0; i < pairs; ++i) {
    const float real = x[2 * i], imaginary = x[2 * i + 1];
    out[2 * i] = cosines[i] * real - sines[i] * imaginary;
    out[2 * i + 1] = sines[i] * real + cosines[i] * imaginary;
  }
}

/// A table of [positions, pairs] whose rows are converted as they are needed: it may be very long.
struct Table {
  Table(Binding& op, const Operand& table) : ref(op.arranged(table).ref), type(table.type) {}

  const float* row(const Run& run, int64_t position, int64_t pairs, float* space) const {
    const std::byte* start = run.data(ref) + position * pairs * static_cast<int64_t>(size_of(type));
    if (type == f32) return reinterpret_cast<const float*>(start);
    convert(space, f32, start, type, pairs);
    return space;
  }

  Ref ref;
  ElementType type;
};

// The operators. ONNX's has the positions last, and Microsoft's second.

bool is_contrib(const Node& node) { return !node.domain.empty(); }
size_t positions_input(const Node& node) { return is_contrib(node) ? 1 : 3; }
size_t cosines_input(const Node& node) { return is_contrib(node) ? 2 : 1; }

void infer_rotary(Inference& op) {
  const Node& node = op.node;
  const size_t positions = positions_input(node), cosines = cosines_input(node);
  const Dims& table = dims_of_rank(op, cosines, op.has_input(positions) ? 2 : 3);
  check_dims(op, cosines + 1, table);
  const Dim turned = table.back() * 2;
  const bool counts_heads = op.rank(0) == 3 && (!is_contrib(node) || is_set(node, "num_heads"));
  Dims x = head_dims(op, 0, counts_heads ? positive_attribute(node, "num_heads") : 1);
  if (op.rank(0) == 3 && !counts_heads) {
    head_size(x[3], turned);
    x[3] = turned;
  }
  const int64_t declared = node.integer("rotary_embedding_dim");
  const Dim width = declared == 0 ? x[3] : Dim(declared);
  check(may_be_at_most(width, x[3]), "rotary_embedding_dim is {}, but a head has {} elements", width, x[3]);
  // Microsoft's caches may also be as wide as for a whole head.
  check(may_equal(width, turned) ||
            (is_contrib(node) && may_equal(x[3], turned) && declared > 0 && declared % 2 == 0),
        "the caches have {} columns, which is not half of {}", table.back(), width);
  const Dims tokens = op.has_input(positions) ? op.dims(positions) : Dims(table.slice(0, 2));
  check(may_broadcast_to(tokens, {x[0], x[2]}), "positions of shape {} do not fit {} sequences of {} tokens",
        tokens, x[0], x[2]);
  same_shape(op);
}

void bind_rotary(Binding& op) {
  const Node& node = op.node;
  const Operand& x = op.strided_input(0);
  Rotation rotation{.cosines = op.strided_input(cosines_input(node)),
                    .sines = op.strided_input(cosines_input(node) + 1),
                    .positions = op.strided_input(positions_input(node)),
                    .interleaved = is_set(node, "interleaved")};
  const Shape table = rotation.cosines.shape;
  if (rotation.positions) {
    rotation.consecutive =
        is_contrib(node) && rotation.positions.rank() < 2 && rotation.positions.size() == 1;
  } else {
    Tensor rows(i64, {table[0], table[1]});
    std::ranges::generate(rows.values<int64_t>(), [next = int64_t{0}]() mutable { return next++; });
    for (Operand* angles : {&rotation.cosines, &rotation.sines})
      *angles = op.reshaped(*angles, {rows.size(), table[2]});
    rotation.positions = op.constant(std::move(rows));
  }
  if (const int64_t pairs = node.integer("rotary_embedding_dim") / 2) {
    for (Operand* angles : {&rotation.cosines, &rotation.sines}) angles->shape[1] = pairs;
  }
  const int64_t heads = x.rank() == 4               ? 0
                        : is_set(node, "num_heads") ? node.integer("num_heads")
                                                    : x.shape[2] / (2 * table.back());
  set_heads_output(op, 0, rotated(op, split_heads(op, x, heads), rotation));
}

// MRotaryEmbedding: a token has three positions, and each pair of a head turns by one of them.

void infer_multimodal_rotary(Inference& op) {
  const Node& node = op.node;
  const Dims x = head_dims(op, 0, op.rank(0) == 3 ? positive_attribute(node, "num_heads") : 1);
  const Dims& table = dims_of_rank(op, 2, 2);
  check_dims(op, 1, {3, x[0], x[2]});
  check_dims(op, 3, table);
  const int64_t declared = node.integer("rotary_embedding_dim"), layout = node.integer("mrope_layout");
  const Dim width = declared == 0 ? x[3] : Dim(declared);
  check(may_be_at_most(width, x[3]), "rotary_embedding_dim is {}, but a head has {} elements", width, x[3]);
  check(may_equal(width, table[1] * 2) || product(x) == 0,
        "the caches have {} columns, which is not half of {}", table[1], width);
  const auto sections = node.integers("mrope_section");
  check(sections.size() == 3 && std::ranges::min(sections) >= 0 &&
            may_equal(Dim(sections[0]) + sections[1] + sections[2], table[1]),
        "mrope_section must divide {} columns into three parts", table[1]);
  check(layout == 0 || layout == 1, "mrope_layout must be 0 or 1, not {}", layout);
  same_shape(op);
}

/// Gathers a row of angles for each token, which then serves as the table of a usual rotation.
void bind_multimodal_rotary(Binding& op) {
  const Node& node = op.node;
  const Operand x = split_heads(op, op.strided_input(0), node.integer("num_heads"));
  const int64_t tokens = x.shape[0] * x.shape[2], pairs = op.shape(2)[1];
  const Operand angles = op.temporary(f32, {2, tokens, pairs});
  op.step([=, cosines = Table(op, op.strided_input(2)), sines = Table(op, op.strided_input(3)),
           positions = op.input(1).ref, limit = op.shape(2)[0], out = angles.ref, scale = node.real("scale"),
           sections = node.integers("mrope_section"), alternates = is_set(node, "mrope_layout"),
           scratch = op.temporary(f32, {3, pairs}).ref](Run& run) {
    WorkMeter meter(run);
    for (int64_t row = 0; row < 2 * tokens; ++row) {
      meter.add(pairs);
      const float* streams[3];
      for (int64_t s = 0; s < 3; ++s) {
        const int64_t position = run.data<int64_t>(positions)[s * tokens + row % tokens];
        check(position >= 0 && position < limit, "position {} is outside the {} rows of the caches", position,
              limit);
        streams[s] =
            (row < tokens ? cosines : sines).row(run, position, pairs, run.data<float>(scratch) + s * pairs);
      }
      for (int64_t i = 0; i < pairs; ++i) {
        const int64_t stream = alternates ? (i / 3 < sections[i % 3] ? i % 3 : 0)
                                          : (i >= sections[0]) + (i >= sections[0] + sections[1]);
        run.data<float>(out)[row * pairs + i] = streams[stream][i] * scale;
      }
    }
  });
  Tensor starts(i64, {x.shape[0], 1});
  for (int64_t b = 0; b < x.shape[0]; ++b) starts.values<int64_t>()[b] = b * x.shape[2];
  set_heads_output(op, 0,
                   rotated(op, x,
                           {.cosines = angles.selected(0, 0),
                            .sines = angles.selected(0, 1),
                            .positions = op.constant(std::move(starts)),
                            .consecutive = true,
                            .interleaved = is_set(node, "interleaved")}));
}

}  // namespace

Operand rotated(Binding& op, const Operand& heads, const Rotation& rotation) {
  const Operand x = f32_rows(op, heads, 3);
  Shape order = x.axis_order();
  if (order.back() != 3) order.clear();
  const Operand y = op.temporary(f32, x.shape, order);
  if (y.size() == 0) return y;
  const int64_t length = x.shape[2], pairs = rotation.cosines.shape[1];
  const int threads = op.threads_for(0.2 * static_cast<double>(y.size()));
  op.step([=, cosines = Table(op, rotation.cosines), sines = Table(op, rotation.sines),
           positions = rotation.positions.expanded({x.shape[0], length}), limit = rotation.cosines.shape[0],
           consecutive = rotation.consecutive, scratch = op.temporary(f32, {threads, 2, pairs}).ref,
           rotate = rotation.interleaved ? rotate_neighbours : kernels<RotationKernels>().rotate](Run& run) {
    run.parallel_ranges(threads, x.shape[0] * length, 1, [&](int64_t begin, int64_t end, int worker) {
      float* const space = run.data<float>(scratch) + worker * 2 * pairs;
      for (int64_t token = begin; token < end; ++token) {
        const int64_t b = token / length, t = token % length, added = consecutive ? t : 0;
        const int64_t given =
            run.data<int64_t>(positions)[b * positions.strides[0] + t * positions.strides[1]];
        check(given >= 0 && given < limit - added, "position {} + {} is outside the {} rows of the caches",
              given, added, limit);
        const float* cosine = cosines.row(run, given + added, pairs, space);
        const float* sine = sines.row(run, given + added, pairs, space + pairs);
        for (int64_t head = 0; head < x.shape[1]; ++head) {
          const float* from = run.data<float>(x) + b * x.strides[0] + head * x.strides[1] + t * x.strides[2];
          float* to = run.data<float>(y) + b * y.strides[0] + head * y.strides[1] + t * y.strides[2];
          rotate(to, from, cosine, sine, pairs);
          std::copy(from + 2 * pairs, from + x.shape[3], to + 2 * pairs);
        }
      }
    });
  });
  return y;
}

extern const Operator op_RotaryEmbedding = {
    .name = "RotaryEmbedding",
    .versions = "23",
    .inputs = "X:T cos_cache:T sin_cache:T position_ids:M?",
    .outputs = "Y:T",
    .types = "T=float|float16|bfloat16 M=int64",
    .attributes = "interleaved:int=0 num_heads:int? rotary_embedding_dim:int=0",
    .narrow_inputs = "cos_cache sin_cache",
    .infer = infer_rotary,
    .bind = bind_rotary,
};

/// ONNX Runtime does nothing with `scale`, and `is_packed_batching` only lifts its limit on the length.
extern const Operator op_ms_RotaryEmbedding = {
    .name = "RotaryEmbedding",
    .domain = microsoft_domain,
    .inputs = "input:T position_ids:M cos_cache:T sin_cache:T",
    .outputs = "output:T",
    .types = "T=float|float16|bfloat16 M=int64",
    .attributes =
        "interleaved:int=0 is_packed_batching:int=0 num_heads:int? rotary_embedding_dim:int=0 scale:float?",
    .narrow_inputs = "cos_cache sin_cache",
    .infer = infer_rotary,
    .bind = bind_rotary,
};

extern const Operator op_ms_MRotaryEmbedding = {
    .name = "MRotaryEmbedding",
    .domain = microsoft_domain,
    .inputs = "input:T position_ids:M cos_cache:T sin_cache:T",
    .outputs = "output:T",
    .types = "T=float|float16|bfloat16 M=int64",
    .attributes =
        "interleaved:flag=0 is_packed_batching:int=0 mrope_layout:int=0 mrope_section:ints num_heads:int=0 "
        "rotary_embedding_dim:int=0 scale:float=1",
    .narrow_inputs = "cos_cache sin_cache",
    .infer = infer_multimodal_rotary,
    .bind = bind_multimodal_rotary,
};

}  // namespace lissom
