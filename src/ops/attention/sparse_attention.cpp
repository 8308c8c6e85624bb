// SparseAttention: a decoder's causal attention, in which each block of queries sees some blocks of keys.

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/attention/attention.h"
#include "ops/attention/attend.h"
#include "ops/attention/key_value_cache.h"
#include "ops/attention/rotary.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

struct SparseInput {
  enum Index : uint8_t {
    query,
    key,
    value,
    past_key,
    past_value,
    row_starts,
    columns,
    total_length,
    key_counts,
    cosines,
    sines,
  };
};

void infer_sparse_attention(Inference& op) {
  using In = SparseInput;
  const int64_t heads = positive_attribute(op.node, "num_heads"),
                kv_heads = positive_attribute(op.node, "kv_num_heads");
  check_paired(op, In::key, In::value);
  const Dims& x = dims_of_rank(op, In::query, 3);
  const Dim size = head_size(x[2], op.has_input(In::key) ? Dim(heads) : Dim(kv_heads) * 2 + heads);
  check(heads % kv_heads == 0, "{} query heads cannot share {} key heads", heads, kv_heads);
  op.set_dims(0, {x[0], x[1], size * heads});
  const Dims cache{x[0], kv_heads, dims_of_rank(op, In::past_key, 4)[2], size};
  for (const size_t i : {0, 1}) {
    check_dims(op, In::key + i, {x[0], x[1], size * kv_heads});
    check_dims(op, In::past_key + i, cache);
    op.set_dims(1 + i, cache);
  }
  check_dims(op, In::key_counts, {x[0]});
  const Dims& layouts = dims_of_rank(op, In::row_starts, 2);
  check_dims(op, In::columns, {layouts[0], Dim::unknown()});
  check(may_be_at_most(1, layouts[0]), "there must be a layout");
  if (op.node.integer("do_rotary")) {
    check(op.has_input(In::cosines) && op.has_input(In::sines), "do_rotary needs cos_cache and sin_cache");
    const Dims& table = dims_of_rank(op, In::cosines, 2);
    check_dims(op, In::sines, table);
    check(may_be_at_most(table[1] * 2, size), "heads of {} elements cannot turn {} pairs", size, table[1]);
  }
  const Dim reach = min(cache[2], (layouts[1] - 1) * positive_attribute(op.node, "sparse_block_size"));
  if (const std::optional<int64_t> total = op.read_integer(In::total_length)) {
    check(may_be_at_most(x[1], *total) && may_be_at_most(*total, reach),
          "total_sequence_length is {}, for {} queries and a cache and layouts that hold {}", *total, x[1],
          reach);
  }
}

/// Which blocks of keys each block of queries sees, in compressed rows. The heads take the layouts in turn.
struct BlockLayouts {
  /// Sets a flag for each block up to the diagonal one. As in ONNX Runtime, a row or a layout that lists as
  /// many blocks as lie on and below the diagonal is taken to list those.
  void mark_seen(const Run& run, int64_t head, int64_t row, bool* seen) const {
    const int32_t* starts = run.data<int32_t>(row_starts) + head % count * (rows + 1);
    const int64_t begin = starts[row], end = starts[row + 1];
    check(begin >= 0 && begin <= end && end <= entries, "block_row_indices go from {} to {} among {} columns",
          begin, end, entries);
    std::fill_n(seen, row + 1, end - begin == row + 1 || int64_t{starts[rows]} * 2 / (rows + 1) >= rows);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t column = run.data<int32_t>(columns)[head % count * entries + i];
      check(column >= 0 && column < rows, "block_col_indices has {}, but there are {} blocks", column, rows);
      if (column <= row) seen[column] = true;
    }
  }

  Ref row_starts, columns;
  int64_t count, rows, entries;
};

/// A task takes one head's queries within one block. It gathers the keys and values that they see, unless
/// those are neighbours, and so makes them a dense causal problem for the kernel.
struct BlockAttention {
  /// The memory of one worker.
  enum Space : uint8_t { gathered_keys, gathered_values, tile_queries, tile_results, flags, kernel, spaces };

  void run_task(const Run& run, int64_t task, int worker) const {
    using Of = AttentionOperand;
    const int64_t sequence_head = task / tiles, b = sequence_head / heads, head = sequence_head % heads;
    const KeySpan whole = run.data<KeySpan>(spans)[b];
    const int64_t row = whole.position / block + task % tiles;
    const int64_t first = std::max(whole.position, row * block);
    const int64_t count = std::min(whole.position + queries - first, block - first % block);
    if (count <= 0) return;
    const auto space = [&](size_t which) { return run.data(scratch[which]) + worker * scratch_bytes[which]; };
    bool* const seen = reinterpret_cast<bool*>(space(flags));
    layouts.mark_seen(run, head, row, seen);
    // As in ONNX Runtime, a query that sees no block weighs all earlier keys alike.
    const bool is_blind = std::count(seen, seen + row + 1, true) == 0;
    if (is_blind) std::fill_n(seen, row + 1, true);
    const int64_t seen_count = std::count(seen, seen + row + 1, true),
                  lowest = std::find(seen, seen + row, true) - seen;
    const bool are_neighbours = std::count(seen + lowest, seen + lowest + seen_count, true) == seen_count;

    AttentionData data{};
    KeySpan span{};
    for (const size_t i : {0, 1}) {
      std::byte* const cache = run.data(caches[i]) + sequence_head / group * head_bytes;
      data[Of::k + i] = are_neighbours ? cache + lowest * block * row_bytes : space(gathered_keys + i);
      span.count = 0;
      for (int64_t column = lowest; column <= row; ++column) {
        const int64_t keys = std::min(block, std::min(whole.count, first + count) - column * block);
        if (!seen[column] || keys <= 0) continue;
        if (!are_neighbours)
          std::memcpy(data[Of::k + i] + span.count * row_bytes, cache + column * block * row_bytes,
                      keys * row_bytes);
        span.count += keys;
      }
    }
    span.position = seen[row] ? (seen_count - 1) * block + first % block : span.count;
    data[Of::span] = reinterpret_cast<std::byte*>(&span);
    data[Of::q] = space(tile_queries);
    data[Of::out] = space(tile_results);

    const int64_t bytes = size * 4, token = first - whole.position;
    std::memset(data[Of::q], 0, tile * bytes);
    for (int64_t t = 0; t < count && !is_blind; ++t) {
      const int64_t offset = b * q.strides[0] + head * q.strides[1] + (token + t) * q.strides[2];
      std::memcpy(data[Of::q] + t * bytes, run.data<float>(q) + offset, bytes);
    }
    attention.run(data, space(kernel), [](int64_t parts, Task part) {
      for (int64_t i = 0; i < parts; ++i) part(i, 0);
    });
    for (int64_t t = 0; t < count; ++t)
      std::memcpy(run.data(out) + ((b * queries + token + t) * heads + head) * bytes,
                  data[Of::out] + t * bytes, bytes);
  }

  Attention attention;  // of `tile` queries, on one thread
  BlockLayouts layouts;
  Operand q;
  Ref caches[2], spans, out;
  int64_t heads, group, queries, size, block;
  int64_t tile, tiles;            // the most queries of a task, and the most tasks of a head
  int64_t row_bytes, head_bytes;  // in the caches
  Ref scratch[spaces];
  int64_t scratch_bytes[spaces];
};

void emit_block_attention(Binding& op, const Operand& q, std::span<const Operand, 2> caches, Ref spans,
                          int64_t total) {
  using In = SparseInput;
  using Of = AttentionOperand;
  const Operand starts = op.input(In::row_starts), columns = op.input(In::columns),
                out = op.output_as(0, ElementType::f32);
  if (q.size() == 0) return;
  const int64_t heads = q.shape[1], queries = q.shape[2], size = q.shape[3];
  const int64_t block = std::min(op.node.integer("sparse_block_size"), total),
                tile = std::min(queries, block);
  const int64_t row_bytes = size * static_cast<int64_t>(size_of(caches[0].type));
  const KeyValueLayout rows{.stride = row_bytes, .narrow = narrow_row_kernels(caches[0].type)};
  const double scale = nonzero_scale(op.node).value_or(1 / std::sqrt(static_cast<double>(size)));
  AttentionShape shape{.queries = {.count = tile},
                       .depth = size,
                       .keys = total,
                       .columns = size,
                       .key_rows = rows,
                       .value_rows = rows,
                       .steps = {{ScoreStep::multiply, static_cast<float>(scale)}},
                       .right = 0,
                       .zero_rows = ZeroRows::masked_out};
  shape.queries.strides[Of::q] = shape.queries.strides[Of::out] = size * 4;

  const int64_t tiles = ceil_div(queries - 1, block) + 1, tasks = q.shape[0] * heads * tiles;
  const int threads = op.threads_for(shape.nanoseconds() * static_cast<double>(tasks) / 2, tasks);
  const double flops = shape.flops() * static_cast<double>(tasks) / 2;
  BlockAttention work{
      .attention = {active_isa(), std::move(shape), 1},
      .layouts = {starts.ref, columns.ref, starts.shape[0], starts.shape[1] - 1, columns.shape[1]},
      .q = q,
      .caches = {caches[0].ref, caches[1].ref},
      .spans = spans,
      .out = out.ref,
      .heads = heads,
      .group = heads / caches[0].shape[1],
      .queries = queries,
      .size = size,
      .block = block,
      .tile = tile,
      .tiles = tiles,
      .row_bytes = row_bytes,
      .head_bytes = row_bytes * caches[0].shape[2],
      .scratch_bytes = {total * row_bytes, total * row_bytes, tile * size * 4, tile * size * 4,
                        ceil_div(total, block)}};
  work.scratch_bytes[BlockAttention::kernel] = work.attention.scratch_bytes();
  for (size_t i = 0; i < BlockAttention::spaces; ++i) {
    work.scratch_bytes[i] = round_up(work.scratch_bytes[i], 64);
    work.scratch[i] = op.scratch(checked_multiply(work.scratch_bytes[i], threads));
  }
  op.step(
      [=, work = std::move(work)](Run& run) {
        run.parallel_for(threads, tasks, [&](int64_t task, int worker) { work.run_task(run, task, worker); });
      },
      flops);
}

void bind_sparse_attention(Binding& op) {
  using In = SparseInput;
  const int64_t batch = op.shape(In::query)[0], queries = op.shape(In::query)[1];
  const int64_t total = *op.read_integer(In::total_length);
  const Operand spans = key_spans(op, batch);
  const Ref updates = op.scratch(batch * int64_t{sizeof(CacheUpdate)});
  // Only a first prompt may be padded.
  op.step([=, spans = spans.ref, counts = op.input(In::key_counts).ref,
           least = queries == total ? 1 : queries](Run& run) {
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t keys = run.data<int32_t>(counts)[b], before = std::max<int64_t>(keys - queries, 0);
      check(keys >= least && keys <= total, "key_total_sequence_lengths must be from {} to {}, not {}", least,
            total, keys);
      run.data<KeySpan>(spans)[b] = {before, keys};
      run.data<CacheUpdate>(updates)[b] = {0, before, queries};
    }
  });

  const int64_t kv_heads = op.node.integer("kv_num_heads"), query_heads = op.node.integer("num_heads");
  const bool is_packed = !op.has_input(In::key);
  Operand heads[3];  // of the queries, keys and values
  for (int64_t i = 0, first = 0; i < 3; ++i) {
    const int64_t count = i == 0 ? query_heads : kv_heads;
    heads[i] =
        split_heads(op, op.strided_input(is_packed ? 0 : i), is_packed ? query_heads + 2 * kv_heads : count)
            .sliced(1, is_packed ? first : 0, count);
    first += count;
    if (i < 2 && op.node.integer("do_rotary")) {
      heads[i] = rotated(op, heads[i],
                         {op.strided_input(In::cosines), op.strided_input(In::sines), spans.sliced(1, 0, 1),
                          true, op.node.integer("rotary_interleaved") != 0});
    }
    if (i == 0) continue;
    const Operand past = op.input(In::past_key + i - 1);
    heads[i] = updated_cache(op, past, op.converted(heads[i], past.type), updates, past.shape[2],
                             /*may_append=*/true);
    op.set_output(i, heads[i]);
  }
  // Only one of the caches may have been promoted.
  if (heads[1].type != heads[2].type) {
    for (const size_t i : {1, 2}) heads[i] = op.converted(heads[i], ElementType::f32);
  }
  emit_block_attention(op, f32_rows(op, heads[0], 3), std::span(heads).last<2>(), spans.ref, total);
}

}  // namespace

extern const Operator op_ms_SparseAttention = {
    .name = "SparseAttention",
    .domain = microsoft_domain,
    .inputs =
        "query:T key:T? value:T? past_key:T past_value:T block_row_indices:M block_col_indices:M "
        "total_sequence_length:M key_total_sequence_lengths:M cos_cache:T? sin_cache:T?",
    .outputs = "output:T present_key:T present_value:T",
    .types = "T=float|float16|bfloat16 M=int32",
    .attributes =
        "do_rotary:flag=0 kv_num_heads:int num_heads:int rotary_interleaved:flag=0 scale:float=0 "
        "sparse_block_size:int",
    .narrow_inputs = "past_key>present_key past_value>present_value cos_cache sin_cache",
    .infer = infer_sparse_attention,
    .bind = bind_sparse_attention,
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
