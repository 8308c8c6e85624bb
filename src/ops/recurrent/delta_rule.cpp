#include "ops/recurrent/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "kernels/copy/tile_copy.h"
#include "kernels/simd/dispatch.h"
#include "ops/core/attributes/choice.h"
#include "ops/core/work_meter.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

using enum ElementType;

/// What the kernel gathers from so many tokens stays in the L2 cache.
constexpr int64_t block_tokens = 32;

struct DeltaStep : DeltaRule {
  /// Copies a state between its tensor and the rows on which the kernel works.
  void move_state(float* rows, std::byte* stored, bool stores) const {
    if (value_major) {
      const auto transpose = kernels<TileCopyKernels>().transpose;
      auto* const working = reinterpret_cast<std::byte*>(rows);
      const int64_t depth = keys.width, size = values.width;
      return stores ? transpose(stored, working, {size, depth, 4 * depth, 4, 4, 4 * stride})
                    : transpose(working, stored, {depth, size, 4 * stride, 4, 4, 4 * depth});
    }
    const int64_t bytes = values.width * static_cast<int64_t>(size_of(state_type));
    for (int64_t i = 0; i < keys.width; ++i, rows += stride, stored += bytes) {
      stores ? convert(stored, state_type, rows, f32, values.width)
             : convert(rows, f32, stored, state_type, values.width);
    }
  }

  void run_head(const Run& run, int64_t index, float* work) const {
    const int64_t heads = values.heads, depth = keys.width, size = values.width;
    const int64_t sequence = index / heads, head = index % heads;
    const int64_t start = sequences.start(run, sequence), end = sequences.start(run, sequence + 1);
    const int64_t offset = index * depth * size * static_cast<int64_t>(size_of(state_type));
    // One token is not worth a copy of the state.
    const bool direct = may_be_direct && end - start == 1;
    float* const state = direct ? reinterpret_cast<float*>(run.data(present) + offset) : work;
    const float* source = direct ? reinterpret_cast<float*>(run.data(past) + offset) : work;
    if (!direct && (!past || size % delta_slice_columns != 0)) std::fill_n(work, depth * stride, 0.0F);
    if (!direct && past) move_state(work, run.data(past) + offset, false);

    const int64_t capacity = sequences.capacity, decay_size = heads * decays.width,
                  key_size = keys.heads * depth;
    const int64_t captured =
        updates && (!captures || *run.data<int32_t>(captures) != 0) ? sequences.captured(run, sequence) : 0;
    WorkMeter meter(run);
    for (int64_t token = start; token < end;) {
      const int64_t t = token - start;
      DeltaBlock block{
          .tokens = history || t < captured ? 1 : std::min(block_tokens, end - token),
          .depth = depth,
          .size = size,
          .readers = readers,
          .scale = scale,
          .epsilon = epsilon,
          .decays_rows = decays.width > 1,
          .queries = queries.at(run, token, head, heads),
          .keys = keys.at(run, token, head, heads),
          .values = values.at(run, token, head, heads),
          .decays = decays.at(run, token, head, heads),
          .rates = rates.at(run, token, head, heads),
          .outputs = run.data<float>(outputs) + (token * heads + head) * readers * size,
          .output_stride = heads * readers * size,
          .past = source,
          .state = state,
          .state_stride = direct ? size : stride,
          .work = work + depth * stride,
          .upcoming = direct && index + 1 < sequences.count * heads ? source + depth * size : nullptr};
      if (t < captured) {
        float* record =
            run.data<float>(updates) + sequence * capacity * (decay_size + key_size + heads * size);
        for (int64_t i = 0; i < decays.width; ++i)
          record[t * decay_size + head * decays.width + i] = decays.ref ? block.decays.data[i] : 1;
        record += capacity * decay_size;
        const int64_t sharers = heads / keys.heads;
        if (head % sharers == 0) block.first_key = record + t * key_size + head / sharers * depth;
        block.first_delta = record + capacity * key_size + (t * heads + head) * size;
      }
      advance_state(active_isa(), block);
      for (int64_t i = 0; history && i < depth; ++i) {
        std::copy_n(state + i * block.state_stride, size,
                    run.data<float>(history) + ((token * heads + head) * depth + i) * size);
      }
      token += block.tokens;
      meter.add(block.tokens * (depth * size * readers / 32 + 1));
    }
    if (!direct && present) move_state(work, run.data(present) + offset, true);
  }

  int64_t readers, stride;
  float scale;
  ElementType state_type;
  bool may_be_direct;
  Ref past, present, outputs;
};

}  // namespace

HeadRows::HeadRows(Binding& op, const Operand& x, int64_t tokens, int64_t head_count, int64_t head_width)
    : heads(head_count), width(head_width) {
  Operand rows = f32_rows(op, op.reshaped(x, {tokens, heads, width}), 2);
  if (heads > 1 && rows.strides[1] != width) rows = op.arranged(rows);
  ref = rows.ref;
  stride = rows.strides[0];
}

TokenRows HeadRows::at(const Run& run, int64_t token, int64_t head, int64_t states) const {
  if (!ref) return {};
  const int64_t own = heads < states ? head / (states / heads) : head * (heads / states);
  return {run.data<float>(ref) + token * stride + own * width, stride};
}

UpdateRule::UpdateRule(const Node& node) {
  const int rule = choice_index(node, "update_rule", "linear gated delta gated_delta");
  gated = rule % 2 == 1;
  delta = rule >= 2;
}

void UpdateRule::check_inputs(const Inference& op, size_t decay, size_t beta, bool exactly) const {
  const auto fits = [&](size_t input, bool needed) {
    return op.has_input(input) ? needed || !exactly : !needed;
  };
  check(fits(decay, gated) && fits(beta, delta),
        "the update rule '{}' needs decay only if it is gated, and beta only if it is delta",
        op.node.text("update_rule"));
}

void DeltaRule::bind(Binding& op, size_t past_input) const {
  const int64_t heads = values.heads, depth = keys.width, size = values.width;
  const int64_t readers = std::max<int64_t>(queries.heads / heads, 1);
  // An odd number of cache lines, so that the rows of a slice spread over all the sets of the cache.
  const int64_t stride = round_up(size, delta_slice_columns) + 16;
  const Operand past = op.input(past_input);
  const ElementType state_type = past ? past.type : f32;
  const Operand present = op.output_as(1, state_type);
  allow_overwriting(op, present, past);
  const float scale = op.node.real("scale");
  DeltaStep step{*this,
                 readers,
                 stride,
                 scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(depth)),
                 state_type,
                 past && present && state_type == f32 && !value_major && size % delta_slice_columns == 0,
                 past.ref,
                 present.ref,
                 op.output_as(0, f32).ref};
  if (!step.outputs) step.outputs = op.temporary(f32, {sequences.tokens, heads * readers, size}).ref;
  const double elements = static_cast<double>(heads * depth) * static_cast<double>(size);
  const double flops =
      static_cast<double>(5 + 2 * readers) * elements * static_cast<double>(sequences.tokens);
  const int64_t count = checked_multiply(sequences.count, heads);
  const int threads =
      op.threads_for(flops / 80 + 0.2 * elements * static_cast<double>(sequences.count), count);
  const int64_t work_size = round_up(
      checked_multiply(depth, stride + std::min(block_tokens, sequences.tokens) * (2 + readers)), 16);
  op.step(
      [=, work = op.temporary(f32, {threads, work_size}).ref](Run& run) {
        step.sequences.check_offsets(run);
        run.parallel_for(threads, count, [&](int64_t index, int worker) {
          step.run_head(run, index, run.data<float>(work) + worker * work_size);
        });
      },
      flops);
}

}  // namespace lissom
