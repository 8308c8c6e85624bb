// GroupQueryAttention: a decoder's attention with its rotary embedding and its cache.

#include <algorithm>
#include <cstring>

#include "ops/elementwise/formula.h"
#include "ops/product/steps.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/rotary.h"

namespace lissom {
namespace {

using enum ElementType;

enum Input : size_t {
  query,
  key,
  value,
  past_key,
  past_value,
  last_keys,
  total_length,
  cosines,
  sines,
  positions,
  bias,
  sinks,
  key_scale,
  value_scale,
  query_norm,
  key_norm,
  query_counts,
};

void check_attributes(const Inference& op) {
  const Node& node = op.node;
  if (node.text("k_quant_type") != "NONE" || node.text("v_quant_type") != "NONE" || op.has_input(key_scale) ||
      op.has_input(value_scale))
    fail(ErrorCode::not_implemented, "a quantised cache is not supported");
  if (is_set(node, "sliding_window_cache"))
    fail(ErrorCode::not_implemented, "sliding_window_cache is not supported");
  const int64_t window = node.integer("local_window_size"), scores = node.integer("qk_output");
  check(window == -1 || (window > 0 && is_set(node, "causal")),
        "local_window_size must be -1, or positive in causal attention, not {}", window);
  check(scores >= 0 && scores <= 2 && (scores != 0 || !op.has_output(3)),
        "qk_output must be 1 or 2 to give output_qk, and otherwise 0, not {}", scores);
}

void infer_group_query_attention(Inference& op) {
  check_attributes(op);
  for (const size_t first : {key, past_key, cosines, query_norm}) check_paired(op, first, first + 1);
  const int64_t heads = positive_attribute(op.node, "num_heads"),
                kv_heads = positive_attribute(op.node, "kv_num_heads");
  const Dims& x = dims_of_rank(op, query, 3);
  const Dim size = head_size(x[2], op.has_input(key) ? Dim(heads) : Dim(kv_heads) * 2 + heads);
  const Dims q{x[0], heads, x[1], size};
  Dims cache{x[0], kv_heads, op.has_input(key) ? dims_of_rank(op, key, 3)[1] : x[1], size};
  op.set_dims(0, joined_dims(attended_dims(q, cache, cache)));
  for (const size_t input : {key, value}) check_dims(op, input, joined_dims(cache));
  cache[2] = op.has_input(past_key) ? dims_of_rank(op, past_key, 4)[2] : 0;
  for (const size_t input : {past_key, past_value}) check_dims(op, input, cache);
  for (const size_t input : {query_norm, key_norm}) check_dims(op, input, {size});
  check_dims(op, sinks, {heads});
  check_dims(op, query_counts, {x[0]});
  check(may_equal(product(op.dims(last_keys)), x[0]), "seqlens_k of shape {} does not fit a batch of {}",
        op.dims(last_keys), x[0]);
  if (is_set(op.node, "do_rotary")) {
    const Dims& table = dims_of_rank(op, cosines, 2);
    check_dims(op, sines, table);
    check(may_be_at_most(table[1] * 2, size), "heads of {} elements cannot turn {} pairs", size, table[1]);
    if (op.has_input(positions)) {
      const Dims& given = dims_of_rank(op, positions, 2);
      check(may_equal(given[0], x[0]) && may_be_at_most(x[1], given[1]),
            "position_ids of shape {} do not cover {} sequences of {} tokens", given, x[0], x[1]);
    }
  }

  const std::optional<int64_t> known_total = op.read_integer(total_length);
  const Dim total = known_total ? Dim(*known_total) : Dim::unknown();
  check(may_be_at_most(x[1], total), "total_sequence_length is {}, less than the {} queries", total, x[1]);
  // A past that is long enough is a buffer of full size, which the present may share.
  cache[2] = max(cache[2], total);
  op.set_dims(1, cache);
  op.set_dims(2, cache);
  op.set_dims(3, {x[0], heads, x[1], total});
  if (!op.has_input(bias)) return;
  const Dim reach = dims_of_rank(op, bias, 4)[3];
  check(may_be_at_most(total, reach), "attention_bias covers {} keys of {}", reach, total);
  check_broadcasts_to(op.dims(bias), {x[0], heads, x[1], reach}, "attention_bias");
}

/// The rows of one sequence's cache.
struct CacheUpdate {
  int64_t kept;   // of the past
  int64_t added;  // after those
};

/// Emits the step that reads the lengths, checks them, and fills `spans`. Returns the CacheUpdates.
Ref emit_lengths(Binding& op, const Operand& spans, int64_t fresh, int64_t total) {
  const int64_t batch = op.shape(query)[0], queries = op.shape(query)[1];
  const Ref updates = op.temporary(i64, {batch, 2}).ref;
  op.step([=, spans = spans.ref, last = op.input(last_keys).ref, counts = op.input(query_counts).ref,
           past = op.has_input(past_key) ? op.shape(past_key)[2] : 0](Run& run) {
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t keys = int64_t{run.data<int32_t>(last)[b]} + 1;
      check(keys >= 0 && keys <= total, "seqlens_k is {}, but total_sequence_length is {}", keys - 1, total);
      const int64_t most = std::min(queries, keys), valid = counts ? run.data<int32_t>(counts)[b] : most;
      check(valid >= 0 && valid <= most, "query_seqlens is {}, but can be at most {}", valid, most);
      const int64_t kept = keys - std::min(fresh, counts ? valid : keys);
      check(kept <= past, "seqlens_k needs a past of {} tokens, but it has {}", kept, past);
      run.data<KeySpan>(spans)[b] = {keys - valid, keys};
      run.data<CacheUpdate>(updates)[b] = {kept, counts ? keys - kept : std::min(fresh, total - kept)};
    }
  });
  return updates;
}

/// The present keys or values. Unless they lie where the past does, their unused rows are zeros.
Operand updated_cache(Binding& op, size_t past_input, const Operand& heads, Ref updates, int64_t total) {
  const Operand past = op.input(past_input);
  Operand fresh = op.converted(heads, op.type(query));
  if (fresh.strides[3] != 1) fresh = op.arranged(fresh);
  const int64_t past_rows = past ? past.shape[2] : 0, rows = std::max(past_rows, total);
  const Operand present = op.temporary(fresh.type, {fresh.shape[0], fresh.shape[1], rows, fresh.shape[3]});
  if (present.size() == 0) return present;
  if (past) op.allow_in_place(present, past);
  const int threads = op.threads_for(0.2 * static_cast<double>(present.size()));
  op.step([=, past = past.ref, present = present.ref](Run& run) {
    const auto element = static_cast<int64_t>(size_of(fresh.type));
    const int64_t row = fresh.shape[3] * element, head_count = fresh.shape[1];
    const bool in_place = run.data(past) == run.data(present);
    run.parallel_for(threads, fresh.shape[0] * head_count, [&](int64_t index, int) {
      const int64_t b = index / head_count;
      const auto [kept, added] = run.data<CacheUpdate>(updates)[b];
      std::byte* const target = run.data(present) + index * rows * row;
      if (!in_place) {
        if (kept > 0) std::memcpy(target, run.data(past) + index * past_rows * row, kept * row);
        std::memset(target + (kept + added) * row, 0, (rows - kept - added) * row);
      }
      for (int64_t t = 0; t < added; ++t) {
        const int64_t offset =
            b * fresh.strides[0] + index % head_count * fresh.strides[1] + t * fresh.strides[2];
        std::memcpy(target + (kept + t) * row, run.data(fresh) + offset * element, row);
      }
    });
  });
  return present;
}

Operand normalized(Binding& op, const Operand& heads, size_t weights, const char* epsilon) {
  if (!op.has_input(weights)) return heads;
  return op.call("RMSNormalization", {heads, op.strided_input(weights)},
                 {{"epsilon", op.node.real(op.node.has(epsilon) ? epsilon : "qk_norm_epsilon")}});
}

/// The new queries, keys and values.
Attending fresh_heads(Binding& op) {
  const int64_t heads = op.node.integer("num_heads"), kv_heads = op.node.integer("kv_num_heads");
  if (op.has_input(key)) {
    return {split_heads(op, op.strided_input(query), heads), split_heads(op, op.strided_input(key), kv_heads),
            split_heads(op, op.strided_input(value), kv_heads)};
  }
  const Operand all = split_heads(op, op.strided_input(query), heads + 2 * kv_heads);
  return {all.sliced(1, 0, heads), all.sliced(1, heads, kv_heads), all.sliced(1, heads + kv_heads, kv_heads)};
}

/// The tokens of a first prompt count on from the very first of `position_ids`, in all sequences.
Rotation rotation_of(Binding& op, const Operand& spans, int64_t total) {
  const Shape& x = op.shape(query);
  Rotation rotation{op.strided_input(cosines), op.strided_input(sines), spans.sliced(1, 0, 1), true,
                    is_set(op.node, "rotary_interleaved")};
  if (!op.has_input(positions) || x[0] * x[1] == 0) return rotation;
  rotation.consecutive = x[1] == total && !op.has_input(query_counts);
  const Shape used = rotation.consecutive ? Shape{1, 1} : Shape{x[0], x[1]};
  const Operand all = op.reshaped(op.strided_input(positions), {op.strided_input(positions).size()});
  rotation.positions = op.reshaped(all.sliced(0, 0, element_count(used)), used);
  return rotation;
}

void bind_group_query_attention(Binding& op) {
  const Node& node = op.node;
  const int64_t total = *op.read_integer(total_length);
  Attending work = fresh_heads(op);
  const int64_t fresh = work.k.shape[2];
  check(fresh == work.q.shape[2] || fresh == 0, "there are {} new keys for {} queries", fresh,
        work.q.shape[2]);
  work.spans = key_spans(op, work.q.shape[0]);
  const Ref updates = emit_lengths(op, work.spans, fresh, total);

  work.q = normalized(op, work.q, query_norm, "q_norm_epsilon");
  work.k = normalized(op, work.k, key_norm, "k_norm_epsilon");
  if (is_set(node, "do_rotary")) {
    const Rotation rotation = rotation_of(op, work.spans, total);
    work.q = rotated(op, work.q, rotation);
    work.k = rotated(op, work.k, rotation);
  }
  const Operand keys = updated_cache(op, past_key, work.k, updates, total);
  const Operand values = updated_cache(op, past_value, work.v, updates, total);
  op.set_output(1, keys);
  op.set_output(2, values);
  work.k = keys.sliced(2, 0, total);
  work.v = values.sliced(2, 0, total);

  if (op.has_input(bias)) work.bias = op.strided_input(bias).sliced(3, 0, total);
  work.sinks = op.strided_input(sinks);
  if (!work.sinks && node.integer("smooth_softmax") == 1)
    work.sinks = op.scalar(0, f32).expanded({work.q.shape[1]});
  if (is_set(node, "causal")) work.right = 0;
  if (const int64_t window = node.integer("local_window_size"); window > 0) work.left = window - 1;
  work.scale = nonzero_scale(node);
  work.softcap = node.real("softcap");
  if (op.has_output(3)) work.kept = node.integer("qk_output") == 1 ? ScoreStage::masked : ScoreStage::weights;
  work.unseen_score = 0;
  const Attended result = attend(op, std::move(work));
  set_heads_output(op, 0, result.heads);
  set_converted_output(op, 3, result.scores);
}

}  // namespace

extern const Operator op_ms_GroupQueryAttention = {
    .name = "GroupQueryAttention",
    .domain = microsoft_domain,
    .inputs =
        "query:T key:T? value:T? past_key:T? past_value:T? seqlens_k:M total_sequence_length:M "
        "cos_cache:T? sin_cache:T? position_ids:int64? attention_bias:T? head_sink:T? k_scale:float? "
        "v_scale:float? q_norm_weight:T? k_norm_weight:T? query_seqlens:M?",
    .outputs = "output:T present_key:T? present_value:T? output_qk:T?",
    .types = "T=float|float16|bfloat16 M=int32",
    .attributes =
        "causal:int=1 do_rotary:int=0 k_norm_epsilon:float? k_quant_type:string=NONE "
        "kv_cache_bit_width:int? kv_num_heads:int local_window_size:int=-1 num_heads:int "
        "q_norm_epsilon:float? qk_norm_epsilon:float=1e-6 qk_output:int=0 rotary_interleaved:int=0 "
        "scale:float=0 sliding_window_cache:int=0 smooth_softmax:int=-1 softcap:float=0 "
        "v_quant_type:string=NONE",
    .infer = infer_group_query_attention,
    .bind = bind_group_query_attention,
    .calls = "MatMul RMSNormalization",
};

}  // namespace lissom
