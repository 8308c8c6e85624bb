// GroupQueryAttention: a decoder's attention with its rotary embedding and its cache.

#include <algorithm>

#include "ops/attention/attend.h"
#include "ops/attention/key_value_cache.h"
#include "ops/attention/rotary.h"
#include "ops/core/attributes/choice.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"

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

bool slides(const Node& node) { return is_set(node, "sliding_window_cache"); }

/// Of an element of a quantised cache, or else 0.
int64_t cache_bits(const Node& node) {
  const auto kind = [&](const char* name) { return choice_index(node, name, "NONE PER_TENSOR PER_CHANNEL"); };
  check(kind("k_quant_type") == kind("v_quant_type"), "k_quant_type and v_quant_type must be equal");
  const int64_t bits = node.has("kv_cache_bit_width") ? node.integer("kv_cache_bit_width") : 0;
  check(kind("k_quant_type") ? bits == 4 || bits == 8 : bits == 0,
        "kv_cache_bit_width must be 4 or 8 for a quantised cache, and otherwise 0, not {}", bits);
  return bits;
}

/// Checks the type of the cache and its scales. Returns the length of its rows.
Dim infer_cache_quantization(Inference& op, Dim kv_heads, Dim size) {
  const int64_t bits = cache_bits(op.node);
  const ElementType type = bits == 0 ? op.type(query) : bits == 8 ? i8 : u8;
  for (const size_t past : {past_key, past_value}) {
    const ElementType stored = op.has_input(past) ? op.type(past) : type;
    check(stored == type || (op.node.mixed_precision && bits == 0), "the past must be {}, not {}", type,
          stored);
    op.set_type(1 + past - past_key, stored);
  }
  if (bits == 0) return size;
  const Dim count = op.node.text("k_quant_type") == "PER_TENSOR" ? 1 : kv_heads * size;
  for (const size_t input : {key_scale, value_scale})
    check(op.has_input(input) && may_equal(product(op.dims(input)), count),
          "k_scale and v_scale must have {} elements", count);
  check(bits == 8 || !size.known() || size.value() % 2 == 0, "heads of {} elements do not fill whole bytes",
        size);
  return size / (8 / bits);
}

void check_attributes(const Inference& op) {
  const Node& node = op.node;
  const int64_t window = node.integer("local_window_size"), scores = node.integer("qk_output");
  check(window == -1 || (window > 0 && is_set(node, "causal")),
        "local_window_size must be -1, or positive in causal attention, not {}", window);
  check(scores >= 0 && scores <= 2 && (scores != 0 || !op.has_output(3)),
        "qk_output must be 1 or 2 to give output_qk, and otherwise 0, not {}", scores);
  check(!slides(node) || (window > 0 && op.has_input(past_key) && !op.has_output(3)),
        "sliding_window_cache needs a local_window_size and a past, and gives no output_qk");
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
  cache[3] = infer_cache_quantization(op, kv_heads, size);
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
  if (slides(op.node)) {
    check(may_be_at_most(op.node.integer("local_window_size"), cache[2]),
          "a past of {} rows cannot hold the window of {}", cache[2], op.node.integer("local_window_size"));
  } else {
    // A past that is long enough is a buffer of full size, which the present may share.
    cache[2] = max(cache[2], total);
  }
  op.set_dims(1, cache);
  op.set_dims(2, cache);
  op.set_dims(3, {x[0], heads, x[1], total});
  if (!op.has_input(bias)) return;
  const Dim reach = dims_of_rank(op, bias, 4)[3];
  check(may_be_at_most(total, reach), "attention_bias covers {} keys of {}", reach, total);
  check_broadcasts_to(op.dims(bias), {x[0], heads, x[1], reach}, "attention_bias");
}

/// What the lengths of the sequences decide.
struct Lengths {
  /// KeySpans among all the tokens, and among those that are attended to.
  Operand positions, spans;
  /// CacheUpdates that make the rows that are attended to.
  Ref updates;
  /// For a sliding cache, CacheUpdates that take from those rows the present, and from the bias its columns.
  Ref evictions, columns;
};

/// Emits the step that reads the lengths and checks them.
Lengths emit_lengths(Binding& op, int64_t fresh, int64_t total) {
  const int64_t batch = op.shape(query)[0], queries = op.shape(query)[1];
  const int64_t window = slides(op.node) ? op.node.integer("local_window_size") : 0;
  const auto updates = [&] { return op.scratch(batch * int64_t{sizeof(CacheUpdate)}); };
  const Operand spans = key_spans(op, batch);
  const Lengths result = window ? Lengths{key_spans(op, batch), spans, updates(), updates(), updates()}
                                : Lengths{spans, spans, updates()};
  op.step([=, last = op.input(last_keys).ref, counts = op.input(query_counts).ref,
           past = op.has_input(past_key) ? op.shape(past_key)[2] : 0](Run& run) {
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t keys = int64_t{run.data<int32_t>(last)[b]} + 1;
      check(keys >= 0 && keys <= total, "seqlens_k is {}, but total_sequence_length is {}", keys - 1, total);
      const int64_t most = std::min(queries, keys), valid = counts ? run.data<int32_t>(counts)[b] : most;
      check(valid >= 0 && valid <= most, "query_seqlens is {}, but can be at most {}", valid, most);
      const int64_t before = keys - std::min(fresh, counts ? valid : keys);
      const int64_t kept = window ? resident_tokens(before, past, window) : before, gone = before - kept;
      check(kept <= past, "seqlens_k needs a past of {} tokens, but it has {}", kept, past);
      run.data<KeySpan>(result.positions)[b] = {keys - valid, keys};
      run.data<KeySpan>(result.spans)[b] = {keys - valid - gone, keys - gone};
      run.data<CacheUpdate>(result.updates)[b] = {0, kept,
                                                  counts ? keys - before : std::min(fresh, total - before)};
      if (!window) continue;
      const int64_t resident = resident_tokens(keys, past, window);
      run.data<CacheUpdate>(result.evictions)[b] = {keys - gone - resident, resident, 0};
      run.data<CacheUpdate>(result.columns)[b] = {gone, keys - gone, 0};
    }
  });
  return result;
}

/// Writes the present keys or values, and gives `work` the `count` that are attended to in place of the new
/// ones.
void append_to_cache(Binding& op, bool values, Attending& work, const Lengths& lengths, int64_t count) {
  const Operand past = op.input(past_key + values);
  const size_t output = 1 + values;
  Operand& heads = values ? work.v : work.k;
  if (const int64_t bits = cache_bits(op.node)) {
    const Shape channels{1, heads.shape[1], 1, heads.shape[3]};
    Operand& scales = values ? work.v_scales : work.k_scales;
    scales = op.input(key_scale + values);
    scales = op.arranged(op.reshaped(scales, scales.size() == 1 ? Shape() : channels).expanded(channels));
    heads = CacheQuantization{bits, scales}.quantized(op, op.converted(heads, op.type(query)));
  } else {
    heads = op.converted(heads, past ? past.type : op.type(query));
  }
  const int64_t rows = std::max(past ? past.shape[2] : 0, count);
  const Operand all = updated_cache(op, past, heads, lengths.updates, rows, /*may_append=*/!slides(op.node));
  op.set_output(output, slides(op.node) ? updated_cache(op, all, {}, lengths.evictions, past.shape[2]) : all);
  heads = all.sliced(2, 0, count);
}

/// The columns of the bias for the `count` keys that are attended to.
Operand attended_bias(Binding& op, const Lengths& lengths, int64_t count) {
  Operand all = op.strided_input(bias);
  if (!slides(op.node)) return all.sliced(3, 0, count);
  const Shape swap{0, 1, 3, 2};
  all = all.expanded({op.shape(query)[0], all.shape[1], all.shape[2], all.shape[3]});
  return updated_cache(op, op.arranged(all.transposed(swap)), {}, lengths.columns, count).transposed(swap);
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
  check(fresh > 0 || !slides(node), "a sliding cache needs new keys");
  const Lengths lengths = emit_lengths(op, fresh, total);
  work.spans = lengths.spans;

  work.q = normalized(op, work.q, query_norm, "q_norm_epsilon");
  work.k = normalized(op, work.k, key_norm, "k_norm_epsilon");
  if (is_set(node, "do_rotary")) {
    const Rotation rotation = rotation_of(op, lengths.positions, total);
    work.q = rotated(op, work.q, rotation);
    work.k = rotated(op, work.k, rotation);
  }
  const int64_t count = slides(node) ? op.shape(past_key)[2] + fresh : total;
  for (const bool values : {false, true}) append_to_cache(op, values, work, lengths, count);

  if (op.has_input(bias)) work.bias = attended_bias(op, lengths, count);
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
        "query:T key:T? value:T? past_key:T_CACHE? past_value:T_CACHE? seqlens_k:M total_sequence_length:M "
        "cos_cache:T? sin_cache:T? position_ids:int64? attention_bias:T? head_sink:T? k_scale:T_KV_SCALE? "
        "v_scale:T_KV_SCALE? q_norm_weight:T? k_norm_weight:T? query_seqlens:M?",
    .outputs = "output:T present_key:T_CACHE? present_value:T_CACHE? output_qk:T?",
    .types = "T=float|float16|bfloat16 T_CACHE=float|float16|bfloat16|int8|uint8 T_KV_SCALE=float M=int32",
    .attributes =
        "causal:int=1 do_rotary:int=0 k_norm_epsilon:float? k_quant_type:string=NONE "
        "kv_cache_bit_width:int? kv_num_heads:int local_window_size:int=-1 num_heads:int "
        "q_norm_epsilon:float? qk_norm_epsilon:float=1e-6 qk_output:int=0 rotary_interleaved:int=0 "
        "scale:float=0 sliding_window_cache:int=0 smooth_softmax:int=-1 softcap:float=0 "
        "v_quant_type:string=NONE",
    .narrow_inputs = "past_key>present_key past_value>present_value cos_cache sin_cache attention_bias",
    .infer = infer_group_query_attention,
    .bind = bind_group_query_attention,
    .calls = "MatMul RMSNormalization",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
