// LinearAttention: each head keeps a matrix that the tokens update in turn.

#include <algorithm>
#include <cmath>

#include "kernels/gemm/gemv.h"
#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/core/work_meter.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

enum Input : size_t { query, key, value, past_state, decay, beta };

struct HeadCounts {
  explicit HeadCounts(const Node& node)
      : queries(positive_attribute(node, "q_num_heads")),
        keys(positive_attribute(node, "kv_num_heads")),
        states(is_set(node, "v_num_heads") ? positive_attribute(node, "v_num_heads") : keys),
        outputs(std::max(queries, states)) {
    check(queries % keys == 0 && states % keys == 0 && (queries == keys || !is_set(node, "v_num_heads")),
          "{} query heads, {} key heads and {} value heads do not fit together", queries, keys, states);
  }

  int64_t queries, keys, states, outputs;
};

void infer_linear_attention(Inference& op) {
  const HeadCounts heads(op.node);
  const int rule = choice_index(op.node, "update_rule", "linear gated delta gated_delta");
  check(op.has_input(decay) == (rule % 2 == 1) && op.has_input(beta) == (rule >= 2),
        "the update rule '{}' needs decay only if it is gated, and beta only if it is delta",
        op.node.text("update_rule"));
  const Dims& q = dims_of_rank(op, query, 3);
  const Dim depth = head_size(q[2], heads.queries),
            size = head_size(dims_of_rank(op, value, 3)[2], heads.states);
  check(may_be_at_most(1, depth) && may_be_at_most(1, size), "the heads must not be empty");
  const auto check_width = [&](size_t input, Dim width, Dim other_width) {
    if (!op.has_input(input)) return;
    check_dims(op, input,
               {q[0], q[1], may_equal(dims_of_rank(op, input, 3)[2], other_width) ? other_width : width});
  };
  check_dims(op, key, {q[0], q[1], depth * heads.keys});
  check_dims(op, value, {q[0], q[1], size * heads.states});
  check_width(decay, heads.states, depth * heads.states);
  check_width(beta, heads.states, 1);
  Dims state{q[0], heads.states, depth, size};
  check_dims(op, past_state, state);
  op.set_dims(0, {q[0], q[1], size * heads.outputs});
  op.set_dims(1, state);
  state.insert(1, q[1]);
  op.set_dims(2, state);
  for (const size_t output : {1, 2})
    op.set_type(output, op.type(op.has_input(past_state) ? past_state : query));
}

/// Runs the tokens through the state of one head of one sequence.
struct Scan {
  HeadCounts heads;
  int64_t length, depth, size;
  int64_t decays_per_head, beta_width;
  float scale;
  Ref q, k, v, decays, betas, y, states, history;

  void run_head(const Run& run, int64_t index, float* update) const {
    const GemvKernels& products = kernels<GemvKernels>();
    const int64_t head = index % heads.states, readers = heads.outputs / heads.states;
    float* const state = run.data<float>(states) + index * depth * size;
    const MatrixRows matrix{state, depth, size, size};
    // The vector of `width` that a head of `count` reads at a token, in a tensor that has `stored` heads.
    const auto vector = [&](Ref ref, int64_t token, int64_t at, int64_t count, int64_t stored,
                            int64_t width) {
      return run.data<float>(ref) + (token * stored + at / (count / stored)) * width;
    };
    WorkMeter meter(run);
    for (int64_t t = 0; t < length; ++t) {
      meter.add(depth * size / 16 + 1);
      const int64_t token = index / heads.states * length + t;
      const auto own = [&](Ref ref, int64_t stored, int64_t width) {
        return vector(ref, token, head, heads.states, stored, width);
      };
      const float* const key_row = own(k, heads.keys, depth);
      const float* written = own(v, heads.states, size);
      for (int64_t i = 0; decays && i < decays_per_head; ++i) {
        const int64_t count = depth * size / decays_per_head;
        const UnaryOperation shrink{Unary::affine, std::exp(own(decays, heads.states, decays_per_head)[i])};
        apply_activation(active_isa(), shrink, state + i * count, 1, count, count);
      }
      if (betas) {
        const float rate = *own(betas, beta_width, 1);
        products.sum_rows(update, key_row, matrix, false);
        products.combine(update, rate, written, -rate, update, size);
        written = update;
      }
      for (int64_t i = 0; i < depth; ++i)
        products.combine(state + i * size, 1, state + i * size, key_row[i], written, size);
      if (history) std::copy_n(state, depth * size, own(history, heads.states, depth * size));
      for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
        float* const out = vector(y, token, reader, heads.outputs, heads.outputs, size);
        products.sum_rows(out, vector(q, token, reader, heads.outputs, heads.queries, depth), matrix, false);
        apply_activation(active_isa(), {Unary::affine, scale}, out, 1, size, size);
      }
    }
  }
};

void bind_linear_attention(Binding& op) {
  const Operand states = op.output_as(1, f32);
  op.copy(states, op.has_input(past_state) ? op.converted(op.strided_input(past_state), f32)
                                           : op.scalar(0, f32).expanded(states.shape));
  const HeadCounts heads(op.node);
  const float scale = op.node.real("scale");
  const auto width = [&](size_t input) { return op.has_input(input) ? op.shape(input)[2] : 0; };
  const auto floats = [&](size_t input) { return op.input_as(input, f32).ref; };
  const Scan scan{.heads = heads,
                  .length = op.shape(query)[1],
                  .depth = states.shape[2],
                  .size = states.shape[3],
                  .decays_per_head = width(decay) / heads.states,
                  .beta_width = width(beta),
                  .scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(states.shape[2])),
                  .q = floats(query),
                  .k = floats(key),
                  .v = floats(value),
                  .decays = floats(decay),
                  .betas = floats(beta),
                  .y = op.output_as(0, f32).ref,
                  .states = states.ref,
                  .history = op.output_as(2, f32).ref};
  const double flops = 7 * static_cast<double>(states.size()) * static_cast<double>(scan.length);
  const int64_t count = states.shape[0] * heads.states;
  const int threads = op.threads_for(flops / 20, count);
  op.step(
      [=, scratch = op.temporary(f32, {threads, scan.size}).ref](Run& run) {
        run.parallel_for(threads, count, [&](int64_t index, int worker) {
          scan.run_head(run, index, run.data<float>(scratch) + worker * scan.size);
        });
      },
      flops);
}

}  // namespace

extern const Operator op_LinearAttention = {
    .name = "LinearAttention",
    .versions = "27 29",
    .inputs = "query:T key:T value:T past_state:S? decay:T? beta:T?",
    .outputs = "output:T present_state:S states:S?@29..",
    .types = "T=float|float16|bfloat16 S=float|float16|bfloat16",
    .attributes =
        "chunk_size:int=64 kv_num_heads:int q_num_heads:int scale:float=0 "
        "update_rule:string=gated_delta v_num_heads:int=0@29..",
    .infer = infer_linear_attention,
    .bind = bind_linear_attention,
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
