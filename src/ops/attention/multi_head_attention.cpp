// MultiHeadAttention, and Attention and QAttention, which also project their input.

#include <algorithm>
#include <limits>

#include "ops/attention/attend.h"
#include "ops/attention/key_value_cache.h"
#include "ops/core/part.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

/// Where an operator has the inputs that all three share. One that it lacks is beyond its last.
struct Inputs {
  size_t mask, bias, past, past_length;
};

constexpr size_t absent = 99;
constexpr Inputs multi_head_inputs{.mask = 4, .bias = 5, .past = 6, .past_length = 8};
constexpr Inputs projecting_inputs{.mask = 3, .bias = 5, .past = 4, .past_length = 6};
constexpr Inputs quantized_inputs{.mask = 5, .bias = absent, .past = 8, .past_length = absent};

/// The keys that count, where the past may be a buffer of full size. Corrects `present` to match.
Dim infer_key_count(Inference& op, const Inputs& inputs, Dim fresh, Dims& present) {
  Dim& rows = present[present.size() - 2];
  if (!op.has_input(inputs.past) || !op.has_input(inputs.past_length)) return rows;
  rows = op.dims(inputs.past)[present.size() - 2];
  const std::optional<int64_t> used = op.read_integer(inputs.past_length);
  if (!used) return Dim::unknown();
  check(*used >= 0 && may_be_at_most(fresh + *used, rows),
        "{} past and {} new tokens do not fit a buffer of {}", *used, fresh, rows);
  return fresh + *used;
}

void check_masks(const Inference& op, const Inputs& inputs, const Dims& scores) {
  if (op.has_input(inputs.bias)) check_broadcasts_to(op.dims(inputs.bias), scores, "attention_bias");
  if (!op.has_input(inputs.mask)) return;
  const Dims& mask = op.dims(inputs.mask);
  const Dim batch = scores[0];
  bool fits = false;
  switch (mask.size()) {
    case 1:
      fits = may_equal(mask[0], batch) || may_equal(mask[0], batch * 2) || may_equal(mask[0], batch * 3 + 2);
      break;
    case 2: fits = may_broadcast_to(mask, {batch, scores[3]}); break;
    case 3: fits = may_broadcast_to(mask, {batch, scores[2], scores[3]}); break;
    case 4:
      fits = may_equal(mask, Dims{batch, 1, mask[3], mask[3]}) &&
             may_be_at_most(max(scores[2], scores[3]), mask[3]);
      break;
    default: break;
  }
  check(fits, "a mask of shape {} does not fit scores of shape {}", mask, scores);
}

/// Appends to the past, which may be a buffer of full size. Returns the present, and cuts `heads` from it.
///
/// ONNX Runtime computes these operators in f32 and rounds only their outputs, so new heads that the cache
/// rounds are also kept in `recent`.
Operand update_cache(Binding& op, const Inputs& inputs, const Operand& past, Operand& heads,
                     Operand& recent) {
  if (past && past.type != f32 && heads.type == f32) recent = heads;
  if (!past || !op.has_input(inputs.past_length)) return heads = appended(op, past, heads);
  const size_t axis = past.rank() - 2;
  const int64_t used = *op.read_integer(inputs.past_length);
  Operand present = overwritten_cache(op, past, heads, used);
  heads = present.sliced(axis, 0, used + heads.shape[axis]);
  return present;
}

Tensor counting_from(int64_t first, const Shape& shape) {
  Tensor numbers(i64, shape);
  std::ranges::generate(numbers.values<int64_t>(), [&] { return first++; });
  return numbers;
}

/// From lengths, from ends and then starts, or from a mask whose positive elements keep their keys.
Term kept_keys(Binding& op, Program& program, Operand mask, const Attending& work) {
  const int64_t batch = work.q.shape[0], queries = work.q.shape[2], keys = work.k.shape[2];
  if (mask.rank() == 1) {
    const Term key = program.read(op.constant(counting_from(0, {keys})));
    const auto bound = [&](int64_t first) {
      return program.convert(program.read(op.reshaped(mask.sliced(0, first, batch), {batch, 1, 1, 1})), i64);
    };
    const Term before_end = compare(Comparison::less, key, bound(0));
    if (mask.size() != 2 * batch) return before_end;
    return select(compare(Comparison::less, key, bound(batch)), program.constant(0, boolean), before_end);
  }
  if (mask.rank() == 4)
    mask = mask.sliced(2, std::max<int64_t>(keys - queries, 0), queries).sliced(3, 0, keys);
  while (mask.rank() < 4) {
    mask.shape.insert(1, 1);
    mask.strides.insert(1, 0);
  }
  const Term flags = program.convert(program.read(mask), f32);
  return compare(Comparison::less, number(0, flags), flags);
}

/// As in ONNX Runtime, the last query sees all keys, also if there are more new keys than queries.
void make_unidirectional(Binding& op, Attending& work) {
  const int64_t queries = work.q.shape[2], keys = work.k.shape[2];
  work.unseen_score = std::numeric_limits<float>::lowest();
  if (queries <= 1) return;
  work.right = 0;
  if (work.position + queries >= keys) return;
  work.right = unbounded;
  Tensor last_seen = counting_from(work.position, {queries, 1});
  last_seen.values<int64_t>().back() = keys;
  Program program(op);
  const Term is_unseen = compare(Comparison::less, program.read(op.constant(std::move(last_seen))),
                                 program.read(op.constant(counting_from(0, {keys}))));
  const Term bias = work.bias ? program.convert(program.read(work.bias), f32) : program.constant(0, f32);
  work.bias = program.evaluate(select(is_unseen, number(work.unseen_score, bias), bias));
}

Attended attend_masked(Binding& op, const Inputs& inputs, Attending work) {
  work.bias = op.strided_input(inputs.bias);
  if (op.has_input(inputs.mask) && work.q.size() > 0 && work.k.size() > 0) {
    Program program(op);
    Term bias = select(kept_keys(op, program, op.strided_input(inputs.mask), work), program.constant(0, f32),
                       program.constant(op.node.real("mask_filter_value"), f32));
    if (work.bias) bias = bias + program.input(inputs.bias);
    work.bias = program.evaluate(bias);
  }
  if (is_set(op.node, "unidirectional") && work.q.size() > 0) make_unidirectional(op, work);
  work.scale = nonzero_scale(op.node);
  return attend(op, std::move(work));
}

// MultiHeadAttention

constexpr size_t beams_input = 9;

/// Takes each of the past's rows from the beam that cache_indirection names for it.
Operand follow_beams(Binding& op, const Operand& heads, int64_t past_rows) {
  const Operand sources = op.strided_input(beams_input).sliced(2, 0, past_rows);
  const Operand past = heads.sliced(2, 0, past_rows);
  const Shape by_beam{sources.shape[0], sources.shape[1], past.shape[1], past_rows, past.shape[3]};
  const Operand indices = op.reshaped(sources, {by_beam[0], by_beam[1], 1, past_rows, 1}).expanded(by_beam);
  const Operand chosen = op.call("GatherElements", {op.reshaped(past, by_beam), indices}, {{"axis", 1}});
  return appended(op, op.reshaped(chosen, past.shape),
                  heads.sliced(2, past_rows, heads.shape[2] - past_rows));
}

void infer_multi_head(Inference& op) {
  constexpr Inputs inputs = multi_head_inputs;
  check_paired(op, inputs.past, inputs.past + 1);
  const int64_t heads = positive_attribute(op.node, "num_heads");
  const auto packed_dims = [&](size_t input, int64_t count) {
    const Dims& x = dims_of_rank(op, input, 5);
    check_dims(op, input, {x[0], x[1], heads, count, x[4]});
    return Dims{x[0], heads, x[1], x[4]};
  };
  check(op.has_input(1) || !op.has_input(2), "a value needs a key");
  if (op.has_input(1)) dims_of_rank(op, 0, 3);
  const Dims q = op.has_input(1) ? head_dims(op, 0, heads) : packed_dims(0, 3);
  const Dims k = op.has_input(2) ? head_dims(op, 1, heads) : op.has_input(1) ? packed_dims(1, 2) : q;
  const Dims v = op.has_input(2) ? head_dims(op, 2, heads) : k;
  check(may_equal(k[1], heads), "the keys have {} heads, not {}", k[1], heads);
  op.set_dims(0, joined_dims(attended_dims(q, k, v)));
  check_dims(op, 3, {(q[3] * 2 + v[3]) * heads});
  Dims keys = cached_dims(op, inputs.past, k), values = cached_dims(op, inputs.past + 1, v);
  attended_dims(q, keys, values);
  infer_key_count(op, inputs, v[2], values);
  const Dims scores{q[0], heads, q[2], infer_key_count(op, inputs, k[2], keys)};
  check_masks(op, inputs, scores);
  if (op.has_input(beams_input) && op.has_input(inputs.past) && op.has_input(inputs.past_length)) {
    const Dims& beams = dims_of_rank(op, beams_input, 3);
    check(may_equal(beams[0] * beams[1], q[0]) && may_equal(beams[2], keys[2]),
          "cache_indirection of shape {} does not fit a cache of shape {}", beams, keys);
  }
  op.set_dims(1, keys);
  op.set_dims(2, values);
  op.set_dims(3, scores);
}

void bind_multi_head(Binding& op) {
  constexpr Inputs inputs = multi_head_inputs;
  const int64_t heads = op.node.integer("num_heads");
  int64_t bias_start = 0;
  // The queries, keys or values, which may be packed in an earlier input.
  const auto take = [&](size_t index) {
    size_t input = index;
    while (!op.has_input(input)) --input;
    const Operand& x = op.strided_input(input);
    Operand part = x.rank() == 5 ? x.selected(3, static_cast<int64_t>(index - input)).transposed(token_major)
                                 : split_heads(op, x, heads);
    const int64_t width = heads * part.shape[3], start = std::exchange(bias_start, bias_start + width);
    // Keys and values that come as heads are from a cache, and have their bias already.
    if (!op.has_input(3) || x.rank() == 4 || part.size() == 0) return part;
    const Operand bias = op.reshaped(op.strided_input(3).sliced(0, start, width), {heads, 1, part.shape[3]});
    Program program(op);
    return program.evaluate(program.convert(program.read(part), f32) +
                            program.convert(program.read(bias), f32));
  };
  Attending work{take(0), take(1), take(2)};
  const int64_t fresh = work.k.shape[2];
  set_converted_output(op, 1, update_cache(op, inputs, op.strided_input(inputs.past), work.k, work.recent_k));
  set_converted_output(op, 2,
                       update_cache(op, inputs, op.strided_input(inputs.past + 1), work.v, work.recent_v));
  work.position = work.k.shape[2] - fresh;
  // As in ONNX Runtime, beams count only when one token is decoded into a buffer of full size.
  if (op.has_input(beams_input) && op.has_input(inputs.past_length) && work.position > 0 &&
      work.q.shape[2] == 1) {
    for (Operand* part : {&work.k, &work.v}) *part = follow_beams(op, *part, work.position);
  }
  if (op.has_output(3)) work.kept = ScoreStage::masked;
  const Attended result = attend_masked(op, inputs, std::move(work));
  set_heads_output(op, 0, result.heads);
  set_converted_output(op, 3, result.scores);
}

// Attention and QAttention

void infer_projecting(Inference& op, const Inputs& inputs) {
  if (is_set(op.node, "do_rotary")) fail(ErrorCode::not_implemented, "do_rotary is not supported");
  check(!op.has_input(inputs.past) ||
            is_set(op.node, "past_present_share_buffer") == op.has_input(inputs.past_length),
        "past_present_share_buffer and past_sequence_length must be given together");
  const int64_t heads = positive_attribute(op.node, "num_heads");
  const Dims& x = dims_of_rank(op, 0, 3);
  const Dim width = dims_of_rank(op, 1, 2)[1];
  Dims widths = to_dims(op.node.integers("qkv_hidden_sizes"));
  if (widths.empty()) widths.resize(3, head_size(width, Dim(heads) * 3) * heads);
  check(widths.size() == 3 && widths[0] == widths[1] && may_be_at_most(1, min(widths[0], widths[2])),
        "the widths of queries, keys and values cannot be {}", widths);
  check_dims(op, 1, {x[2], widths[0] * 2 + widths[2]});
  check_dims(op, 2, {width});
  const Dim size = head_size(widths[0], heads), value_size = head_size(widths[2], heads);
  check(may_equal(size, value_size) || !(op.has_input(inputs.past) || op.has_output(1)),
        "a cache needs keys and values of one width");
  Dims present = cached_dims(op, inputs.past, {2, x[0], heads, x[1], size});
  check_masks(op, inputs, {x[0], heads, x[1], infer_key_count(op, inputs, x[1], present)});
  op.set_dims(0, {x[0], x[1], widths[2]});
  op.set_dims(1, present);
}

void bind_projected(Binding& op, const Inputs& inputs, const Operand& x) {
  const int64_t heads = op.node.integer("num_heads"), batch = x.shape[0], length = x.shape[1];
  const int64_t value_width = op.output_shape(0)[2], width = (x.shape[2] - value_width) / 2;
  Attending work{split_heads(op, x.sliced(2, 0, width), heads),
                 split_heads(op, x.sliced(2, width, width), heads),
                 split_heads(op, x.sliced(2, 2 * width, value_width), heads)};
  if (op.has_input(inputs.past) || op.has_output(1)) {
    Operand both = op.reshaped(x.sliced(2, width, 2 * width), {batch, length, 2, heads, width / heads})
                       .transposed(Shape{2, 0, 3, 1, 4});
    Operand recent;
    set_converted_output(op, 1, update_cache(op, inputs, op.strided_input(inputs.past), both, recent));
    if (recent) {
      work.recent_k = work.k;
      work.recent_v = work.v;
    }
    work.k = both.selected(0, 0);
    work.v = both.selected(0, 1);
    work.position = work.k.shape[2] - length;
  }
  set_heads_output(op, 0, attend_masked(op, inputs, std::move(work)).heads);
}

Part projection() { return {"Gemm", {0, 1, 2}}; }
Part integer_projection() { return {"MatMulInteger", {0, 1, 6, 7}}; }

void infer_quantized(Inference& op) {
  infer_projecting(op, quantized_inputs);
  check_broadcasts_to(op.dims(3), {1}, "input_scale");
  check_broadcasts_to(op.dims(4), op.dims(2), "weight_scale");
}

void bind_quantized(Binding& op) {
  Program program(op);
  const Term sums = program.convert(program.read(integer_projection().bind(op)), f32);
  const Term scale = program.read(program.evaluate(program.input(3) * program.input(4)));
  bind_projected(op, quantized_inputs, program.evaluate(sums * scale + program.input(2)));
}

}  // namespace

#define SHARED_ATTRIBUTES "mask_filter_value:float=-10000 num_heads:int scale:float=0 unidirectional:int=0"
#define PROJECTING_ATTRIBUTES SHARED_ATTRIBUTES " do_rotary:int=0 past_present_share_buffer:int=0"

extern const Operator op_ms_MultiHeadAttention = {
    .name = "MultiHeadAttention",
    .domain = microsoft_domain,
    .inputs =
        "query:T key:T? value:T? bias:T? key_padding_mask:M? attention_bias:T? past_key:T? past_value:T? "
        "past_sequence_length:M? cache_indirection:M?",
    .outputs = "output:T present_key:T? present_value:T? qk:T?",
    .types = "T=float|float16|bfloat16 M=int32",
    .attributes = SHARED_ATTRIBUTES,
    .narrow_inputs = "key value past_key>present_key past_value>present_value",
    .infer = infer_multi_head,
    .bind = bind_multi_head,
    .calls = "GatherElements MatMul",
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_Attention = {
    .name = "Attention",
    .domain = microsoft_domain,
    .inputs = "input:T weights:T bias:T? mask_index:M? past:T? attention_bias:T? past_sequence_length:M?",
    .outputs = "output:T present:T?",
    .types = "T=float|float16|bfloat16 M=int32",
    .attributes = PROJECTING_ATTRIBUTES " qkv_hidden_sizes:ints? rotary_embedding_dim:int?",
    .narrow_inputs = "past>present",
    .infer = [](Inference& op) { infer_projecting(op, projecting_inputs); },
    .bind = [](Binding& op) { bind_projected(op, projecting_inputs, projection().bind(op)); },
    .prepare = [](Preparation& op) { return projection().prepare(op); },
    .calls = "Gemm MatMul",
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_QAttention = {
    .name = "QAttention",
    .domain = microsoft_domain,
    .inputs =
        "input:T1 weight:T2 bias:T3 input_scale:T3 weight_scale:T3 mask_index:T4? input_zero_point:T1? "
        "weight_zero_point:T2? past:T3?",
    .outputs = "output:T3 present:T3?",
    .types = "T1=int8|uint8 T2=int8|uint8 T3=float|float16 T4=int32",
    .attributes = PROJECTING_ATTRIBUTES,
    .narrow_inputs = "past>present",
    .infer = infer_quantized,
    .bind = bind_quantized,
    .prepare = [](Preparation& op) { return integer_projection().prepare(op); },
    .calls = "MatMul MatMulInteger",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
