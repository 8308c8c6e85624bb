// AttnLSTM: an LSTM whose input is joined, at each time, by Bahdanau's attention from its state to a memory.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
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
  // Of each input from W on.
  const struct {
    size_t rank;
    Dim dims[3];
  } expected[] = {{3, {directions, width, x[2] + attention}},
                  {3, {directions, width, hidden}},
                  {2, {directions, width * 2}},
                  {1, {batch}},
                  {3, {directions, batch, hidden}},
                  {3, {directions, batch, hidden}},
                  {2, {directions, hidden * 3}},
                  {3, {directions, hidden, units}},
                  {3, {directions, depth, units}},
                  {2, {directions, units}},
                  {3, {batch, Dim::unknown(), depth}},
                  {1, {batch}},
                  {3, {directions, hidden + depth, attention}}};
  size_t input = recurrent::w;
  for (const auto& shape : expected) check_dims(op, input++, std::span(shape.dims, shape.rank));
  op.set_dims(0, {x[0], directions, batch, hidden});
  for (const size_t output : {1, 2}) op.set_dims(output, {directions, batch, hidden});
}

/// The products, each named for its result and its rows.
enum WalkProduct : size_t {
  gates_from_x,
  keys_from_memory,
  queries_from_state,
  attention_from_state,
  attention_from_context,
  gates_from_attention,
  gates_from_state,
  product_count
};

/// A product of dense rows by a part of one direction's weights.
struct ProductShape {
  size_t input;
  int64_t rows, depth, columns;
  int64_t first = 0;         // of the part, in elements
  int64_t column_pitch = 0;  // if the weights lie column by column
};

/// The step that walks through time, one direction after the other.
class AttendingWalk {
 public:
  explicit AttendingWalk(Binding& op);
  void operator()(Run& run) const;

 private:
  void walk(const Run& run, int64_t direction) const;
  /// Null if the input is omitted.
  const float* weights(const Run& run, size_t input, int64_t direction) const;
  float* multiply(const Run& run, WalkProduct product, const float* rows, const float* addend = nullptr,
                  const float* bias = nullptr) const;
  void attend(const Run& run, int64_t sequence, const float* v) const;

  RecurrenceShape shape_;
  int direction_;
  std::vector<GateFunction> functions_;
  int64_t directions_, places_, depth_, units_;  // the memory is [batch, places, depth]
  Ref inputs_[attending::layer + 1];
  int64_t sizes_[attending::layer + 1];
  Ref y_, states_[2], contexts_, terms_, taps_;
  ProductShape shapes_[product_count];
  std::unique_ptr<const GemmStep> gemms_[product_count];  // null if the result is empty
  Ref packed_[product_count], results_[product_count];
};

Ref floats_for(Binding& op, int64_t rows, int64_t columns) {
  return op.scratch(checked_multiply(checked_multiply(rows, columns), sizeof(float)));
}

AttendingWalk::AttendingWalk(Binding& op)
    : direction_(direction_index(op.node)),
      directions_(op.shape(recurrent::r)[0]),
      places_(op.shape(attending::memory)[1]),
      depth_(op.shape(attending::memory)[2]),
      units_(op.shape(attending::v)[1]) {
  const int64_t *const x = op.shape(recurrent::x).data(), *const w = op.shape(recurrent::w).data();
  const int64_t batch = x[1], features = x[2], width = w[1], hidden = width / 4, attention = w[2] - features;
  shape_ = {.cell = Cell::lstm,
            .length = x[0],
            .batch = batch,
            .hidden = hidden,
            .input_time_stride = batch * width,
            .input_batch_stride = width,
            .y_time_stride = directions_ * batch * hidden,
            .y_batch_stride = hidden,
            .clip = op.node.has("clip") ? op.node.real("clip") : HUGE_VALF,
            .couples_gates = is_set(op.node, "input_forget")};
  functions_ = gate_functions(op.node, Cell::lstm, directions_);
  for (size_t i = 0; i <= attending::layer; ++i) {
    const bool counts = i == recurrent::lengths || i == attending::lengths;
    const Operand input = op.input_as(i, counts ? ElementType::i32 : ElementType::f32);
    inputs_[i] = input.ref;
    sizes_[i] = input.size();
  }
  y_ = op.output_as(0, ElementType::f32).ref;
  for (size_t i = 0; i < 2; ++i) {
    states_[i] = op.output_as(1 + i, ElementType::f32).ref;
    if (!states_[i]) states_[i] = floats_for(op, directions_ * batch, hidden);
  }
  contexts_ = floats_for(op, batch, depth_);
  terms_ = floats_for(op, 1, units_);
  taps_ = op.scratch(checked_multiply(places_, sizeof(Sample)));

  const int64_t layer_rows = inputs_[attending::layer] ? batch : 0;
  shapes_[gates_from_x] = {recurrent::w, checked_multiply(x[0], batch), features, width, 0, w[2]};
  shapes_[keys_from_memory] = {attending::key_weights, checked_multiply(batch, places_), depth_, units_};
  shapes_[queries_from_state] = {attending::query_weights, batch, hidden, units_};
  shapes_[attention_from_state] = {attending::layer, layer_rows, hidden, attention};
  shapes_[attention_from_context] = {attending::layer, layer_rows, depth_, attention, hidden * attention};
  shapes_[gates_from_attention] = {recurrent::w, batch, attention, width, features, w[2]};
  shapes_[gates_from_state] = {recurrent::r, batch, hidden, width, 0, hidden};
  for (size_t i = 0; i < product_count; ++i) {
    const ProductShape& shape = shapes_[i];
    // The last result is the cell's own room.
    results_[i] = floats_for(op, shape.rows, shape.columns + (i == gates_from_state ? hidden : 0));
    if (shape.rows == 0 || shape.columns == 0) continue;
    packed_[i] = floats_for(op, 1, packed_size(active_isa(), shape.depth, shape.columns));
    GemmPart part{GemmShape::of_matrices(shape.rows, shape.depth, shape.columns)};
    part.shape.residual_steps[3] = shape.columns;
    gemms_[i] = std::make_unique<GemmStep>(op, float_microkernels(ElementType::f32), std::span(&part, 1));
  }
}

void AttendingWalk::operator()(Run& run) const {
  const int32_t* const lengths = run.data<int32_t>(inputs_[recurrent::lengths]);
  const int32_t* const filled = run.data<int32_t>(inputs_[attending::lengths]);
  for (int64_t b = 0; b < shape_.batch; ++b) {
    const int64_t length = lengths ? lengths[b] : 0, count = filled ? filled[b] : places_;
    check(length >= 0 && length <= shape_.length, "sequence_lens is {}, but there are {} times", length,
          shape_.length);
    check(count > 0 && count <= places_, "a memory's length is {}, but must lie in [1, {}]", count, places_);
  }
  for (size_t i = 0; i < 2; ++i) {
    const float* const initial = run.data<float>(inputs_[recurrent::initial_h + i]);
    for (int64_t j = 0; j < shape_.y_time_stride; ++j)
      run.data<float>(states_[i])[j] = initial ? initial[j] : 0;
  }
  for (int64_t direction = 0; direction < directions_; ++direction) walk(run, direction);
}

void AttendingWalk::walk(const Run& run, int64_t direction) const {
  for (size_t i = 0; i < product_count; ++i) {
    const ProductShape& shape = shapes_[i];
    if (!gemms_[i] || shape.depth == 0) continue;
    const MatrixView matrix{weights(run, shape.input, direction) + shape.first,
                            shape.column_pitch ? 1 : shape.columns, std::max<int64_t>(shape.column_pitch, 1)};
    pack_matrix(active_isa(), run.data<float>(packed_[i]), matrix, 1, shape.depth, shape.columns);
  }
  multiply(run, keys_from_memory, run.data<float>(inputs_[attending::memory]));
  const auto times_weights = [&](int64_t step, int, const float* states, float*) {
    run.check_cancelled();
    const float* attention = nullptr;  // which starts as zeros
    if (step > 0) {
      multiply(run, queries_from_state, states);
      for (int64_t b = 0; b < shape_.batch; ++b) attend(run, b, weights(run, attending::v, direction));
      attention = run.data<float>(contexts_);
      if (inputs_[attending::layer])
        attention =
            multiply(run, attention_from_context, attention, multiply(run, attention_from_state, states));
    }
    multiply(run, gates_from_state, states,
             step > 0 ? multiply(run, gates_from_attention, attention) : nullptr);
  };
  const float* const bias = weights(run, recurrent::bias, direction);
  const int64_t start = direction * shape_.batch * shape_.hidden;
  Recurrence<float>{
      .backward = direction == 1 || direction_ == 1,
      .functions = &functions_[3 * direction],
      .inputs = multiply(run, gates_from_x, run.data<float>(inputs_[recurrent::x]), nullptr, bias),
      .bias = bias ? bias + 4 * shape_.hidden : nullptr,
      .peepholes = weights(run, recurrent::peepholes, direction),
      .lengths = run.data<int32_t>(inputs_[recurrent::lengths]),
      .y = y_ ? run.data<float>(y_) + start : nullptr,
      .h = run.data<float>(states_[0]) + start,
      .c = run.data<float>(states_[1]) + start,
      .space = run.data<float>(results_[gates_from_state]),
      .multiply = times_weights}
      .run(shape_);
}

const float* AttendingWalk::weights(const Run& run, size_t input, int64_t direction) const {
  return inputs_[input] ? run.data<float>(inputs_[input]) + sizes_[input] / directions_ * direction : nullptr;
}

float* AttendingWalk::multiply(const Run& run, WalkProduct product, const float* rows, const float* addend,
                               const float* bias) const {
  float* const result = run.data<float>(results_[product]);
  if (gemms_[product])
    gemms_[product]->run(run, {rows, run.data(packed_[product]), result, addend, {.bias = bias}});
  return result;
}

/// Writes the sequence's context: the mean of its memory, weighted by the softmax of v . tanh(key + query).
void AttendingWalk::attend(const Run& run, int64_t sequence, const float* v) const {
  const int32_t* const filled = run.data<int32_t>(inputs_[attending::lengths]);
  const std::span<Sample> taps(run.data<Sample>(taps_),
                               static_cast<size_t>(filled ? filled[sequence] : places_));
  const float* const query = run.data<float>(results_[queries_from_state]) + sequence * units_;
  float* const terms = run.data<float>(terms_);
  int64_t place = sequence * places_;
  double largest = -HUGE_VAL, sum = 0;
  WorkMeter meter(run);
  for (Sample& tap : taps) {
    meter.add(units_ + depth_ + 1);
    const float* const key = run.data<float>(results_[keys_from_memory]) + place * units_;
    for (int64_t i = 0; i < units_; ++i) terms[i] = key[i] + query[i];
    GateFunction{GateFunction::Kind::tanh}.apply(terms, units_);
    float score = 0;
    for (int64_t i = 0; i < units_; ++i) score += v[i] * terms[i];
    tap = {place++ * depth_, score};
    largest = std::max(largest, tap.weight);
  }
  for (Sample& tap : taps) sum += tap.weight = std::exp(tap.weight - largest);
  for (Sample& tap : taps) tap.weight /= sum;
  blend_kernel(ElementType::f32)(run.data<float>(contexts_) + sequence * depth_,
                                 run.data(inputs_[attending::memory]), taps.data(), 1, std::ssize(taps),
                                 depth_);
}

void bind_attention_lstm(Binding& op) {
  op.step([walk = std::make_unique<AttendingWalk>(op)](Run& run) { (*walk)(run); });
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
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
