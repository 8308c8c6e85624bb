// ONNX's Attention and FlexAttention.

#include <cmath>
#include <cstring>

#include "base/types/element_traits.h"
#include "graph/graph.h"
#include "ops/attention/attend.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

/// The type that the node asks for its softmax, or else the lane type of its queries.
ElementType softmax_type(const Inference& op) {
  if (!op.node.has("softmax_precision")) return lane_type(op.type(0));
  const ElementType type = element_type_from(op.node.integer("softmax_precision"));
  check(types::floats.contains(type), "softmax_precision must be a floating-point type, not {}", type);
  return type;
}

/// Takes the three first inputs, and the attributes that both operators have.
Attending attending(Binding& op, int64_t heads, int64_t kv_heads) {
  Attending work{.q = split_heads(op, op.strided_input(0), heads),
                 .k = split_heads(op, op.strided_input(1), kv_heads),
                 .v = split_heads(op, op.strided_input(2), kv_heads),
                 .precise = softmax_type(op) == f64};
  if (op.node.has("scale")) work.scale = op.node.real("scale");
  return work;
}

// Attention

enum OptionalInput : size_t { attn_mask_input = 3, past_key_input, past_value_input, key_counts_input };

int64_t head_count(const Inference& op, const char* attribute) {
  return op.rank(0) == 3 ? positive_attribute(op.node, attribute) : 0;
}

int64_t window_side(const Node& node, const char* attribute) {
  const int64_t size = node.has(attribute) ? node.integer(attribute) : -1;
  check(size >= -1, "{} must be -1 or more, not {}", attribute, size);
  return size < 0 ? unbounded : size;
}

void infer_attention(Inference& op) {
  for (const size_t input : {1, 2}) dims_of_rank(op, input, op.rank(0));
  check_paired(op, past_key_input, past_value_input);
  check(!op.has_input(key_counts_input) || !op.has_input(past_key_input),
        "nonpad_kv_seqlen cannot be used with a past");
  const int64_t mode = op.node.integer("qk_matmul_output_mode"), kv_heads = head_count(op, "kv_num_heads");
  check(mode >= 0 && mode <= 3, "qk_matmul_output_mode must be from 0 to 3, not {}", mode);
  const Dims q = head_dims(op, 0, head_count(op, "q_num_heads"));
  const Dims k = head_dims(op, 1, kv_heads), v = head_dims(op, 2, kv_heads);
  const Dims y = attended_dims(q, k, v);
  const Dims keys = cached_dims(op, past_key_input, k), values = cached_dims(op, past_value_input, v);
  attended_dims(q, keys, values);
  Dims scores{q[0], q[1], q[2], keys[2]};
  if (op.has_input(key_counts_input))
    merge(product(op.dims(key_counts_input)), q[0], "the batch and nonpad_kv_seqlen");
  op.set_dims(0, op.rank(0) == 3 ? joined_dims(y) : y);
  op.set_dims(1, keys);
  op.set_dims(2, values);
  op.set_dims(3, scores);
  if (!op.has_input(attn_mask_input)) return;
  if (op.rank(attn_mask_input) > 0 &&
      (op.node.opset >= 25 || may_be_at_most(op.dims(attn_mask_input).back(), keys[2])))
    scores[3] = op.dims(attn_mask_input).back();
  check_broadcasts_to(op.dims(attn_mask_input), scores, "the mask");
}

/// The mask as terms to add, cut to the keys, or with those that it does not reach masked out.
Operand bias_of(Binding& op, int64_t keys) {
  Operand bias = op.strided_input(attn_mask_input);
  if (!bias) return {};
  const ElementType type = lane_type(op.type(0));
  if (bias.type == boolean && bias.size() > 0) {
    Program program(op);
    bias = program.evaluate(
        select(program.read(bias), program.constant(0, type), program.constant(-HUGE_VAL, type)));
  }
  if (bias.rank() == 0) return bias;
  const size_t last = bias.rank() - 1;
  if (bias.shape[last] >= keys) return bias.sliced(last, 0, keys);
  Shape shape = bias.shape;
  shape[last] = keys;
  const Operand padded = op.temporary(type, shape);
  op.copy(padded, op.scalar(-HUGE_VAL, type).expanded(shape));
  op.copy(padded.sliced(last, 0, bias.shape[last]), op.converted(bias, type));
  return padded;
}

/// The queries are the last of each sequence's keys.
Operand spans_of(Binding& op, int64_t queries, int64_t keys) {
  const Operand counts = op.input(key_counts_input), spans = key_spans(op, counts.size());
  op.step([=, batch = counts.size(), counts = counts.ref, spans = spans.ref](Run& run) {
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t count = run.data<int64_t>(counts)[b];
      check(count >= 0 && count <= keys, "nonpad_kv_seqlen is {}, but there are {} keys", count, keys);
      run.data<KeySpan>(spans)[b] = {count - queries, count};
    }
  });
  return spans;
}

void bind_attention(Binding& op) {
  const Node& node = op.node;
  Attending work = attending(op, head_count(op, "q_num_heads"), head_count(op, "kv_num_heads"));
  set_converted_output(op, 1, work.k = appended(op, op.strided_input(past_key_input), work.k));
  set_converted_output(op, 2, work.v = appended(op, op.strided_input(past_value_input), work.v));
  work.bias = bias_of(op, work.k.shape[2]);
  if (op.has_input(past_key_input)) work.position = op.shape(past_key_input)[2];
  if (op.has_input(key_counts_input)) work.spans = spans_of(op, work.q.shape[2], work.k.shape[2]);
  work.left = window_side(node, "left_window_size");
  work.right = window_side(node, "right_window_size");
  // A lone query after a past sees all the new keys, as in ONNX Runtime's kernels.
  const bool sees_all = work.q.shape[2] == 1 && work.position > 0 && node.opset < 25;
  if (is_set(node, "is_causal")) work.right = sees_all ? work.k.shape[2] : 0;
  work.softcap = node.real("softcap");
  if (op.has_output(3)) work.kept = static_cast<ScoreStage>(node.integer("qk_matmul_output_mode"));
  const Attended result = attend(op, std::move(work));
  set_heads_output(op, 0, result.heads);
  set_converted_output(op, 3, result.scores);
}

// FlexAttention

constexpr const char* modifiers[] = {"score_mod", "prob_mod"};

void infer_flex_attention(Inference& op) {
  for (const char* name : modifiers) {
    if (!op.node.has(name)) continue;
    const Graph& graph = op.node.graph(name);
    check(graph.inputs.size() == op.node.capture_count + 1 && graph.outputs.size() == 1,
          "{} must have one input and one output", name);
  }
  op.set_dims(0, attended_dims(dims_of_rank(op, 0, 4), dims_of_rank(op, 1, 4), dims_of_rank(op, 2, 4)));
}

Operand run_modifier(Binding& op, ScoreStage stage, const Operand& scores) {
  const char* name = modifiers[stage == ScoreStage::weights];
  if (!op.node.has(name)) return scores;
  std::vector<Operand> operands{op.arranged(op.converted(scores, softmax_type(op)))};
  for (size_t i = op.input_count() - op.node.capture_count; i < op.input_count(); ++i)
    operands.push_back(op.input(i));
  const Operand modified = op.temporary(operands[0].type, scores.shape);
  op.step([name, graph = &op.node.graph(name), operands = std::move(operands), out = modified.ref](Run& run) {
    std::vector<Value> inputs;
    for (const Operand& operand : operands) inputs.push_back(run.value(operand));
    Value result;
    run.call(*graph, inputs, {&result, 1});
    const Tensor& tensor = result.tensor();
    check(tensor.type() == operands[0].type && tensor.shape() == operands[0].shape,
          "{} must give {}{}, not {}{}", name, operands[0].type, operands[0].shape, tensor.type(),
          tensor.shape());
    std::memcpy(run.data(out), tensor.data(), tensor.byte_size());
  });
  return modified;
}

void bind_flex_attention(Binding& op) {
  Attending work = attending(op, 0, 0);
  if (op.node.has_subgraphs()) work.modify = run_modifier;
  set_heads_output(op, 0, attend(op, std::move(work)).heads);
}

}  // namespace

extern const Operator op_Attention = {
    .name = "Attention",
    .versions = "23 24 25",
    .inputs = "Q:T1 K:T1 V:T2 attn_mask:U? past_key:T1? past_value:T2? nonpad_kv_seqlen:int64?@24..",
    .outputs = "Y:T1 present_key:T1? present_value:T2? qk_matmul_output:T1?",
    .types = "T1=floats T2=floats U=numbers|bool",
    .attributes =
        "is_causal:int=0 kv_num_heads:int? q_num_heads:int? qk_matmul_output_mode:int=0 scale:float? "
        "softcap:float=0 softmax_precision:int? left_window_size:int=-1@25.. right_window_size:int=-1@25..",
    .narrow_inputs = "K V past_key>present_key past_value>present_value",
    .infer = infer_attention,
    .bind = bind_attention,
    .calls = "MatMul",
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_FlexAttention = {
    .name = "FlexAttention",
    .domain = "ai.onnx.preview",
    .inputs = "Q:T1 K:T1 V:T1",
    .outputs = "Y:T1",
    .types = "T1=floats",
    .attributes = "prob_mod:graph? scale:float? score_mod:graph? softmax_precision:int?",
    .infer = infer_flex_attention,
    .bind = bind_flex_attention,
    .calls = "MatMul",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
