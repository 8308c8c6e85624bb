// AttnLSTM: an LSTM whose input is joined, at each time, by Bahdanau's attention from its state to a memory.

#include <algorithm>
#include <cmath>

#include "kernels/misc/blend.h"
#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/core/work_meter.h"
#include "ops/recurrent/weights.h"

namespace lissom {
namespace {

/// The inputs after those of LSTM.
namespace attending {
enum Input : size_t { query_weights = recurrent::peepholes + 1, key_weights, v, memory, lengths, layer };
}

/// 0 for forward, 1 for reverse and 2 for both.
int direction_index(const Node& node) {
  return choice_index(node, "direction", "forward reverse bidirectional");
}

void infer_attention_lstm(Inference& op) {
  const int64_t directions = direction_index(op.node) == 2 ? 2 : 1;
  gate_functions(op.node, Cell::lstm, directions);
  check(!op.node.has("clip") || op.node.real("clip") >= 0, "clip must not be negative");
  for (const size_t input :
       {attending::query_weights, attending::key_weights, attending::v, attending::memory})
    check(op.has_input(input), "QW, MW, V and M must be given");
  const Dims& x = dims_of_rank(op, recurrent::x, 3);
  const Dim batch = x[1], hidden = positive_attribute(op.node, "hidden_size"), width = hidden * 4;
  const Dim depth = dims_of_rank(op, attending::memory, 3)[2], units = dims_of_rank(op, attending::v, 2)[1];
  const Dim attention = op.has_input(attending::layer) ? dims_of_rank(op, attending::layer, 3)[2] : depth;
  const auto expect = [&](size_t input, Dim first, Dim second, Dim third) {
    check_dims(op, input, {first, second, third});
  };
  expect(recurrent::w, directions, width, x[2] + attention);
  expect(recurrent::r, directions, width, hidden);
  expect(attending::query_weights, directions, hidden, units);
  expect(attending::key_weights, directions, depth, units);
  expect(attending::memory, batch, Dim::unknown(), depth);
  expect(attending::layer, directions, hidden + depth, attention);
  for (const size_t input : {recurrent::initial_h, recurrent::initial_c})
    expect(input, directions, batch, hidden);
  for (const size_t input : {size_t{recurrent::lengths}, size_t{attending::lengths}})
    check_dims(op, input, {batch});
  check_dims(op, recurrent::bias, {directions, width * 2});
  check_dims(op, recurrent::peepholes, {directions, hidden * 3});
  check_dims(op, attending::v, {directions, units});
  op.set_dims(0, {x[0], directions, batch, hidden});
  for (const size_t output : {1, 2}) op.set_dims(output, {directions, batch, hidden});
}

/// A product by a matrix that is the same at all times, and so is packed once in a run.
class RepeatedProduct {
 public:
  /// Rows are `in_stride` and `out_stride` elements apart.
  void bind(Binding& op, const Operand& matrix, int64_t rows, int64_t in_stride, int64_t out_stride) {
    const int64_t depth = matrix.shape[0], columns = matrix.shape[1];
    if (columns == 0) return;
    packed_ = op.temporary(ElementType::f32, {packed_size(active_isa(), depth, columns)}).ref;
    op.step([matrix, packed = packed_](Run& run) {
      pack_matrix(active_isa(), run.data<float>(packed),
                  {run.data(matrix), matrix.strides[0], matrix.strides[1]}, 1, matrix.shape[0],
                  matrix.shape[1]);
    });
    GemmPart part{GemmShape::of_matrices(rows, depth, columns)};
    part.shape.a_steps[3] = in_stride;
    part.shape.out_steps[3] = out_stride;
    gemm_ = std::make_shared<GemmStep>(op, float_microkernels(ElementType::f32), std::span(&part, 1));
  }

  void operator()(const Run& run, const float* rows, float* out) const {
    if (gemm_) gemm_->run(run, {rows, run.data(packed_), out});
  }

 private:
  Ref packed_;
  std::shared_ptr<const GemmStep> gemm_;
};

/// The step that walks through time in one direction.
class AttendingWalk {
 public:
  /// `y`, `h` and `c` are for all directions.
  AttendingWalk(Binding& op, int64_t direction, const Operand& y, const Operand& h, const Operand& c);
  void operator()(Run& run) const;

 private:
  void attend(const Run& run, int64_t sequence, float* context, std::vector<Sample>& taps) const;

  RecurrenceShape shape_;
  bool backward_;
  GateFunction functions_[3];
  int64_t places_, depth_, units_, attention_;  // the memory is [batch, places, depth]
  Ref inputs_, bias_, peepholes_, lengths_, y_, h_, c_, space_;
  Ref memory_, memory_lengths_, keys_, v_, queries_, terms_;
  /// Each state beside its context, and beside its attention. Without an attention layer they are one.
  Ref with_context_, with_attention_;
  RepeatedProduct to_queries_, to_attention_, to_gates_;
};

AttendingWalk::AttendingWalk(Binding& op, int64_t direction, const Operand& y, const Operand& h,
                             const Operand& c)
    : backward_(direction == 1 || direction_index(op.node) == 1) {
  constexpr ElementType f32 = ElementType::f32;
  const auto own = [&](const Operand& all) { return all ? all.selected(0, direction) : all; };
  const auto weights = [&](size_t input) { return own(op.input_as(input, f32)); };
  const auto matrix = [&](int64_t rows, int64_t columns) { return op.temporary(f32, {rows, columns}); };
  const Operand x = op.input_as(recurrent::x, f32), memory = op.input_as(attending::memory, f32);
  const Operand w = weights(recurrent::w), bias = weights(recurrent::bias), v = weights(attending::v);
  const int64_t batch = x.shape[1], features = x.shape[2], hidden = h.shape[2], width = 4 * hidden;
  places_ = memory.shape[1];
  depth_ = memory.shape[2];
  units_ = v.shape[0];
  attention_ = w.shape[1] - features;
  shape_ = {.cell = Cell::lstm,
            .length = x.shape[0],
            .batch = batch,
            .hidden = hidden,
            .input_time_stride = batch * width,
            .input_batch_stride = width,
            .y_time_stride = h.size(),
            .y_batch_stride = hidden,
            .clip = op.node.has("clip") ? op.node.real("clip") : HUGE_VALF,
            .couples_gates = is_set(op.node, "input_forget")};
  std::copy_n(&gate_functions(op.node, Cell::lstm, h.shape[0])[3 * direction], 3, functions_);

  inputs_ =
      op.call("Gemm", {x, w.sliced(1, 0, features), bias ? bias.sliced(0, 0, width) : bias}, {{"transB", 1}})
          .ref;
  keys_ = op.call("Gemm", {memory, weights(attending::key_weights)}).ref;
  if (bias) bias_ = bias.sliced(0, width, width).ref;
  if (y) y_ = y.selected(1, direction).ref;
  peepholes_ = weights(recurrent::peepholes).ref;
  lengths_ = op.input(recurrent::lengths).ref;
  h_ = own(h).ref;
  c_ = own(c).ref;
  space_ = matrix(batch, width + hidden).ref;
  memory_ = memory.ref;
  memory_lengths_ = op.input(attending::lengths).ref;
  v_ = v.ref;
  queries_ = matrix(batch, units_).ref;
  terms_ = matrix(1, units_).ref;
  with_context_ = with_attention_ = matrix(batch, hidden + depth_).ref;

  to_queries_.bind(op, weights(attending::query_weights), batch, hidden, units_);
  if (const Operand layer = weights(attending::layer)) {
    with_attention_ = matrix(batch, hidden + attention_).ref;
    to_attention_.bind(op, layer, batch, hidden + depth_, hidden + attention_);
  }
  const Operand joined = matrix(width, hidden + attention_);
  op.copy(joined.sliced(1, 0, hidden), weights(recurrent::r));
  op.copy(joined.sliced(1, hidden, attention_), w.sliced(1, features, attention_));
  to_gates_.bind(op, joined.transposed(Shape{1, 0}), batch, hidden + attention_, width);
}

void AttendingWalk::attend(const Run& run, int64_t sequence, float* context,
                           std::vector<Sample>& taps) const {
  taps.resize(memory_lengths_ ? run.data<int32_t>(memory_lengths_)[sequence] : places_);
  const float *const query = run.data<float>(queries_) + sequence * units_, *const v = run.data<float>(v_);
  float* const terms = run.data<float>(terms_);
  int64_t place = sequence * places_;
  double largest = -HUGE_VAL, sum = 0;
  WorkMeter meter(run);
  for (Sample& tap : taps) {
    meter.add(units_ + depth_ + 1);
    const float* const key = run.data<float>(keys_) + place * units_;
    for (int64_t i = 0; i < units_; ++i) terms[i] = key[i] + query[i];
    GateFunction{GateFunction::Kind::tanh}.apply(terms, units_);
    float score = 0;
    for (int64_t i = 0; i < units_; ++i) score += v[i] * terms[i];
    tap = {place++ * depth_, score};
    largest = std::max(largest, tap.weight);
  }
  for (Sample& tap : taps) sum += tap.weight = std::exp(tap.weight - largest);
  for (Sample& tap : taps) tap.weight /= sum;
  blend_kernel(ElementType::f32)(context, run.data(memory_), taps.data(), 1, std::ssize(taps), depth_);
}

void AttendingWalk::operator()(Run& run) const {
  const int64_t batch = shape_.batch, hidden = shape_.hidden;
  const int32_t *const lengths = run.data<int32_t>(lengths_), *const filled =
                                                                  run.data<int32_t>(memory_lengths_);
  for (int64_t b = 0; b < batch; ++b) {
    if (lengths) {
      check(lengths[b] >= 0 && lengths[b] <= shape_.length, "sequence_lens is {}, but there are {} times",
            lengths[b], shape_.length);
    }
    const int64_t count = filled ? filled[b] : places_;
    check(count > 0 && count <= places_, "a memory's length is {}, but must lie in [1, {}]", count, places_);
  }
  float *const with_context = run.data<float>(with_context_), *const with_attention =
                                                                  run.data<float>(with_attention_);
  std::fill_n(with_attention, batch * (hidden + attention_), 0.0f);
  std::vector<Sample> taps;
  const auto multiply = [&](int64_t step, int, const float* states, float* gates) {
    run.check_cancelled();
    if (step > 0) to_queries_(run, states, run.data<float>(queries_));
    for (int64_t b = 0; b < batch; ++b) {
      std::copy_n(states + b * hidden, hidden, with_attention + b * (hidden + attention_));
      float* const context = std::copy_n(states + b * hidden, hidden, with_context + b * (hidden + depth_));
      if (step > 0) attend(run, b, context, taps);
    }
    if (step > 0) to_attention_(run, with_context, with_attention + hidden);
    to_gates_(run, with_attention, gates);
  };
  Recurrence<float>{.backward = backward_,
                    .functions = functions_,
                    .inputs = run.data<float>(inputs_),
                    .bias = run.data<float>(bias_),
                    .peepholes = run.data<float>(peepholes_),
                    .lengths = lengths,
                    .y = run.data<float>(y_),
                    .h = run.data<float>(h_),
                    .c = run.data<float>(c_),
                    .space = run.data<float>(space_),
                    .multiply = multiply}
      .run(shape_);
}

void bind_attention_lstm(Binding& op) {
  constexpr ElementType f32 = ElementType::f32;
  const Shape shape{op.shape(recurrent::r)[0], op.shape(recurrent::x)[1], op.shape(recurrent::r)[2]};
  const Operand y = op.output_as(0, f32);
  Operand states[2];
  for (const size_t i : {0, 1}) {
    states[i] = op.has_output(1 + i) ? op.output_as(1 + i, f32) : op.temporary(f32, shape);
    const Operand initial = op.input_as(recurrent::initial_h + i, f32);
    op.copy(states[i], initial ? initial : op.scalar(0, f32).expanded(shape));
  }
  for (int64_t direction = 0; direction < shape[0]; ++direction)
    op.step(AttendingWalk(op, direction, y, states[0], states[1]));
}

}  // namespace

/// It computes in f32. ONNX Runtime lists a kernel for double too, but refuses to run it.
extern const Operator op_ms_AttnLSTM = {
    .name = "AttnLSTM",
    .domain = microsoft_domain,
    .inputs =
        "X:T W:T R:T B:T? sequence_lens:T1? initial_h:T? initial_c:T? P:T? QW:T? MW:T? V:T? M:T? "
        "memory_seq_lens:T1? AW:T?",
    .outputs = "Y:T? Y_h:T? Y_c:T?",
    .types = "T=float|double T1=int32",
    .attributes =
        "activation_alpha:floats? activation_beta:floats? activations:strings? clip:float? "
        "direction:string=forward hidden_size:int? input_forget:int=0",
    .infer = infer_attention_lstm,
    .bind = bind_attention_lstm,
    .calls = "Gemm",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
