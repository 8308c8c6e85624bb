// CausalConvWithState and its kin: a depthwise convolution over the input and the samples before it.

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/recurrent/causal_rows.h"
#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/core/work_meter.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"
#include "ops/recurrent/sequences.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {
namespace causal_conv {

using enum ElementType;

enum Input : size_t { samples, weights, bias, past_samples };
enum VarlenInput : size_t {
  offsets = 2,
  varlen_bias,
  varlen_past,
  capture_counts,
  kernel_delta,
  previous_mask
};

int64_t dilation_of(const Node& node) { return node.has("dilation") ? node.integer("dilation") : 1; }
Unary activation_of(const Node& node) {
  return choice_index(node, "activation", "none silu swish") > 0 ? Unary::swish : Unary::identity;
}

/// Checks the weights and the bias, and returns how many samples the state holds.
Dim history_length(const Inference& op, Dim channels, size_t bias_input) {
  activation_of(op.node);
  const Dim taps = dims_of_rank(op, weights, 3)[2];
  check(may_be_at_most(1, taps) && dilation_of(op.node) >= 1,
        "the kernel's size and dilation must be positive");
  check_dims(op, weights, {channels, 1, taps});
  check_dims(op, bias_input, {channels});
  return (taps - 1) * dilation_of(op.node);
}

/// Takes some channels of one sequence at a time.
struct Step {
  static constexpr int64_t task_channels = 512;

  /// `work` has room for rows of the task's channels: the history, and then the taps.
  void run_task(const Run& run, int64_t sequence, int64_t first, float* work) const {
    const CausalRowKernels& kernel = kernels<CausalRowKernels>();
    const int64_t count = std::min(task_channels, channels - first), kept = (taps - 1) * dilation;
    const int64_t start = sequences.start(run, sequence), length = sequences.start(run, sequence + 1) - start;
    CausalRows rows{.channels = count,
                    .taps = taps,
                    .dilation = dilation,
                    .outputs = run.data<float>(y) + start * channels + first,
                    .output_stride = channels,
                    .samples = run.data<float>(x) + start * sample_stride + first,
                    .sample_stride = sample_stride,
                    .history = work,
                    .weights = run.data<float>(filters) + first,
                    .weight_stride = channels,
                    .bias = run.data<float>(biases) + first};
    const int64_t channel_stride = state_channels_last ? 1 : kept,
                  row_stride = state_channels_last ? channels : 1;
    const int64_t state_offset = sequence * channels * kept + first * channel_stride;
    // A strided loop would wait for each line of the cache in turn.
    for (int64_t i = 0; past && !state_channels_last && i < kept * count; i += 16)
      __builtin_prefetch(run.data<float>(past) + state_offset + i);
    if (!past) std::fill_n(work, kept * count, 0.0F);
    for (int64_t i = 0; past && i < kept; ++i)
      kernel.copy(work + i * count, 1, run.data<float>(past) + state_offset + i * row_stride, channel_stride,
                  count);
    // What remains of the history shifts as one block, whose gaps the new samples then fill.
    const bool shifts = past && present && !state_channels_last && length < kept;
    if (shifts) {
      std::memmove(run.data<float>(present) + state_offset, run.data<float>(past) + state_offset + length,
                   (kept * count - length) * sizeof(float));
    }
    for (int64_t i = shifts ? kept - length : 0; present && i < kept; ++i) {
      const int64_t t = length - kept + i;
      kernel.copy(run.data<float>(present) + state_offset + i * row_stride, channel_stride,
                  t < 0 ? work + (length + i) * count : rows.samples + t * sample_stride, 1, count);
    }
    for (int64_t t = 0; updates && t < sequences.captured(run, sequence); ++t) {
      std::copy_n(rows.samples + t * sample_stride, count,
                  run.data<float>(updates) + (sequence * sequences.capacity + t) * channels + first);
    }
    if (length > 1) {
      // Rows that lie as far apart as those of the samples would compete with them for sets of the cache.
      for (int64_t i = 0; i < taps; ++i)
        std::copy_n(rows.weights + i * channels, count, work + (kept + i) * count);
      rows.weights = work + kept * count;
      rows.weight_stride = count;
    }
    WorkMeter meter(run);
    for (rows.end = length; rows.end > 0; rows.end = rows.begin) {
      rows.begin = std::max<int64_t>(rows.end - task_channels / count, 0);
      kernel.convolve(rows);
      apply_activation(active_isa(), {activation, 1}, rows.outputs + rows.begin * channels,
                       rows.end - rows.begin, count, channels);
      meter.add(16 * taps);
    }
  }

  Sequences sequences;
  int64_t channels, taps, dilation, sample_stride;
  Unary activation;
  bool state_channels_last;
  Ref x, filters, biases, past, y, present, updates;
};

/// With the axes in `order`, the first input and output are rows of channels.
void emit(Binding& op, const Sequences& sequences, const Shape& order, size_t bias_input, size_t past_input) {
  const int64_t channels = op.shape(weights)[0], taps = op.shape(weights)[2], dilation = dilation_of(op.node);
  const Operand given = op.converted(op.strided_input(samples), f32);
  const Operand x = f32_rows(
      op, op.reshaped(order.empty() ? given : given.transposed(order), {sequences.tokens, channels}), 1);
  const Operand past = op.input_as(past_input, f32), present = op.output_as(1, f32);
  const Operand y = op.has_output(0) ? op.output_as(0, f32, order) : op.temporary(f32, x.shape);
  const Operand updates = op.output_as(2, f32), zero = op.scalar(0, f32);
  if (updates) op.copy(updates, zero.expanded(updates.shape));
  allow_overwriting(op, present, past);
  allow_overwriting(op, y, given);
  const Step step{.sequences = sequences,
                  .channels = channels,
                  .taps = taps,
                  .dilation = dilation,
                  .sample_stride = x.strides[0],
                  .activation = activation_of(op.node),
                  .state_channels_last = is_set(op.node, "channels_last"),
                  .x = x.ref,
                  .filters = op.arranged(op.converted(op.strided_input(weights), f32), Shape{2, 1, 0}).ref,
                  .biases = op.has_input(bias_input) ? op.input_as(bias_input, f32).ref
                                                     : op.arranged(zero.expanded({channels})).ref,
                  .past = past.ref,
                  .y = y.ref,
                  .present = present.ref,
                  .updates = updates.ref};
  const int64_t blocks = ceil_div(channels, Step::task_channels),
                count = checked_multiply(sequences.count, blocks);
  const int64_t kept = (taps - 1) * dilation,
                work_size =
                    checked_multiply(checked_add(kept, taps), std::min(channels, Step::task_channels));
  const double flops = 2 * static_cast<double>(x.size()) * static_cast<double>(taps);
  const int threads =
      op.threads_for(flops / 16 + static_cast<double>(count) * static_cast<double>(work_size), count);
  op.step(
      [=, work = op.temporary(f32, {threads, work_size}).ref](Run& run) {
        step.sequences.check_offsets(run);
        run.parallel_for(threads, count, [&](int64_t index, int worker) {
          step.run_task(run, index / blocks, index % blocks * Step::task_channels,
                        run.data<float>(work) + worker * work_size);
        });
      },
      flops);
}

bool has_gpu_options(const Inference& op) {
  const Node& node = op.node;
  if (node.domain.empty()) return false;
  for (const char* name :
       {"input_channel_offset", "input_channels", "state_length", "state_update_capacity", "state_window"}) {
    if (is_set(node, name)) return true;
  }
  return node.integer("ndim") != 1 || node.integer("state_channels_last") != -1 || op.has_output(2);
}

void infer(Inference& op) {
  if (has_gpu_options(op)) return;
  const bool channels_last = is_set(op.node, "channels_last");
  Dims dims = channels_last && op.rank(samples) > 3 ? op.dims(samples) : dims_of_rank(op, samples, 3);
  dims[channels_last ? 1 : 2] = history_length(op, channels_last ? product(dims.from(2)) : dims[1], bias);
  check_dims(op, past_samples, dims);
  same_shape(op);
  op.set_dims(1, std::move(dims));
}

void bind(Binding& op) {
  check_runs_on_cpu(!has_gpu_options(op),
                    "several spatial axes, a window of states, or options beyond channels_last");
  const Shape& x = op.shape(samples);
  const bool channels_last = is_set(op.node, "channels_last");
  emit(op, {.count = x[0], .tokens = checked_multiply(x[0], x[channels_last ? 1 : 2])},
       channels_last ? Shape{} : channels_last_order(3), bias, past_samples);
}

/// The kernel has only f32.
void bind_doubles(Binding& op) {
  const Operand& x = op.strided_input(samples);
  const int64_t kept = op.output_shape(1)[2], length = x.shape[2];
  const Operand all = op.temporary(f64, {x.shape[0], x.shape[1], checked_add(kept, length)});
  CopyBatch copies;
  copies.add(all.sliced(2, 0, kept),
             op.has_input(past_samples) ? op.strided_input(past_samples) : zero_of(op, f64));
  copies.add(all.sliced(2, kept, length), x);
  copies.emit(op);
  op.set_output(1, all.sliced(2, length, kept));
  if (length == 0) return op.set_output(0, x);
  const Operand y = op.call("Conv", {all, op.strided_input(weights), op.strided_input(bias)},
                            {{"group", x.shape[1]}, {"dilations", Shape{dilation_of(op.node)}}});
  Program program(op);
  program.write_output(0, apply({activation_of(op.node), 1}, program.read(y)));
}

void infer_varlen(Inference& op) {
  const Dim channels = dims_of_rank(op, samples, 2)[1], sequences = sequence_count(op, offsets);
  const Dims state{sequences, channels, history_length(op, channels, varlen_bias)};
  check_dims(op, varlen_past, state);
  same_shape(op);
  op.set_dims(1, state);
  op.set_dims(2, {sequences, capture_capacity(op, capture_counts, sequences), channels});
}

void bind_varlen(Binding& op) {
  check_runs_on_cpu(!op.has_input(kernel_delta) && !op.has_input(previous_mask), "'kernel_delta'");
  emit(op,
       {.count = op.shape(varlen_past)[0],
        .tokens = op.shape(samples)[0],
        .offsets = op.input(offsets).ref,
        .capacity = op.node.integer("state_update_capacity"),
        .capture_counts = op.input(capture_counts).ref},
       {}, varlen_bias, varlen_past);
}

}  // namespace causal_conv
}  // namespace

extern const Operator op_CausalConvWithState = {
    .name = "CausalConvWithState",
    .versions = "27 29",
    .inputs = "input:T weight:T bias:T? past_state:T?",
    .outputs = "output:T present_state:T",
    .types = "T=floats",
    .attributes = "activation:string=none dilation:int=1@29..",
    .infer = causal_conv::infer,
    .bind =
        [](Binding& op) {
          op.type(0) == ElementType::f64 ? causal_conv::bind_doubles(op) : causal_conv::bind(op);
        },
    .calls = "Conv",
};

extern const Operator op_ms_CausalConvWithState = {
    .name = "CausalConvWithState",
    .domain = microsoft_domain,
    .inputs = "input:T weight:T bias:T? past_state:T?",
    .outputs = "output:T present_state:T state_update:T?",
    .types = "T=float|float16|bfloat16",
    .attributes =
        "activation:string=none channels_last:int=0 dilation:int=1 input_channel_offset:int=0 "
        "input_channels:int=0 ndim:int=1 state_channels_last:int=-1 state_length:int=0 "
        "state_update_capacity:int=0 state_window:int=0",
    .infer = causal_conv::infer,
    .bind = causal_conv::bind,
};

extern const Operator op_ms_VarlenCausalConvWithState = {
    .name = "VarlenCausalConvWithState",
    .domain = microsoft_domain,
    .inputs =
        "input:T weight:T cumulative_sequence_length:M bias:T? initial_state:T capture_count:M? "
        "kernel_delta:T? previous_mask:T?",
    .outputs = "output:T final_state:T state_update:T?",
    .types = "T=float|float16|bfloat16 M=int32",
    .attributes =
        "activation:string=none delta_offset:int=0 dilation:int=1 group_size:int=1 "
        "state_update_capacity:int=0",
    .infer = causal_conv::infer_varlen,
    .bind = causal_conv::bind_varlen,
};

}  // namespace lissom
