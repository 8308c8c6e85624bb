// RNN, GRU, LSTM and DynamicQuantizeLSTM: one product for the inputs of all times, then one step that
// walks through time.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/elementwise/formula.h"
#include "ops/recurrent/weights.h"

namespace lissom {
namespace {

using enum ElementType;

enum class Direction : uint8_t { forward, reverse, bidirectional };

Direction direction_of(const Node& node) {
  return choice<Direction>(node, "direction", "forward reverse bidirectional");
}

void infer_recurrent(Inference& op) {
  const Node& node = op.node;
  const Cell cell = cell_of(node);
  const bool batch_first = is_set(node, "layout"), quantized = is_quantized(node);
  const int64_t directions = direction_of(node) == Direction::bidirectional ? 2 : 1;
  gate_functions(node, cell, directions);
  check(!node.has("clip") || node.real("clip") >= 0, "clip must not be negative");
  const Dims& x = dims_of_rank(op, recurrent::x, 3);
  const Dim length = x[batch_first], batch = x[!batch_first];
  Dim hidden = dims_of_rank(op, recurrent::r, 3)[quantized ? 1 : 2];
  if (node.has("hidden_size"))
    hidden = merge(hidden, node.integer("hidden_size"), "hidden_size and the size of R");
  const Dim width = hidden * static_cast<int64_t>(cell);
  for (const size_t input : {recurrent::w, recurrent::r}) {
    const Dim depth = input == recurrent::w ? x[2] : hidden;
    check_dims(op, input, {directions, quantized ? depth : width, quantized ? width : depth});
  }
  for (size_t input = recurrent::w_scale; input < op.input_count(); ++input)
    check_dims(op, input, op.rank(input) == 1 ? Dims{directions} : Dims{directions, width});
  check_dims(op, recurrent::bias, {directions, width * 2});
  check_dims(op, recurrent::lengths, {batch});
  check_dims(op, recurrent::peepholes, {directions, hidden * 3});
  const Dims state = batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  for (const size_t input : {recurrent::initial_h, recurrent::initial_c}) check_dims(op, input, state);
  op.set_dims(
      0, batch_first ? Dims{batch, length, directions, hidden} : Dims{length, directions, batch, hidden});
  for (const size_t output : {1, 2}) op.set_dims(output, state);
}

/// Moves values to the nearest of 256 even steps that span them and zero, as DynamicQuantizeLinear does.
void round_to_8_bits(float* out, const float* values, int64_t count) {
  float low = 0, high = 0;
  for (int64_t i = 0; i < count; ++i) {
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  const float scale = high == low ? 1 : (high - low) / 255, zero = std::nearbyint(-low / scale);
  for (int64_t i = 0; i < count; ++i)
    out[i] = std::clamp(std::nearbyint(values[i] / scale), -zero, 255 - zero) * scale;
}

/// X times W, plus W's bias, as [rows of X, directions, width].
Operand project_inputs(Binding& op, ElementType type, const Operand& bias, int64_t directions,
                       int64_t width) {
  Operand x = op.input_as(recurrent::x, type);
  const int64_t rows = x.shape[0] * x.shape[1], depth = x.shape[2];
  const Operand w_bias = bias ? op.arranged(bias.sliced(1, 0, width)) : Operand();
  if (type == f64) {
    const Operand w = op.reshaped(op.strided_input(recurrent::w), {directions * width, depth});
    return op.call("Gemm",
                   {op.reshaped(x, {rows, depth}), w, bias ? op.reshaped(w_bias, {w.shape[0]}) : Operand()},
                   {{"transB", 1}});
  }
  const Operand out = op.temporary(f32, {rows, directions, width});
  if (rows == 0) return out;
  if (is_quantized(op.node)) {
    const Ref exact = std::exchange(x, op.temporary(f32, x.shape)).ref;
    const Ref lengths = is_set(op.node, "layout") ? Ref() : op.input(recurrent::lengths).ref;
    op.step([exact, lengths, rounded = x.ref, times = x.shape[0], batch = x.shape[1], depth](Run& run) {
      // Times that no sequence reaches do not count towards the range.
      const int32_t* const all = run.data<int32_t>(lengths);
      const int64_t used = all ? std::clamp<int64_t>(*std::max_element(all, all + batch), 0, times) : times;
      float* const out = run.data<float>(rounded);
      round_to_8_bits(out, run.data<float>(exact), used * batch * depth);
      std::fill(out + used * batch * depth, out + times * batch * depth, 0.0f);
    });
  }
  GemmPart part;
  GemmShape& shape = part.shape;
  shape.grid[3] = rows;
  shape.depth = shape.a_steps[3] = depth;
  shape.columns = width;
  shape.out_steps[3] = directions * width;
  const MatrixStack stack(op.node, recurrent::w, op.shape(recurrent::w));
  shape.batch.push_back({directions, 0, stack.offset(1, 0) * int64_t{sizeof(float)}, width, width});
  emit_gemm(op, {&part, 1}, x.ref, packed_weights(op, recurrent::w), out.ref,
            {.scale = weight_scales(op, recurrent::w), .bias = w_bias});
  return out;
}

/// The step that walks through time.
class Walk {
 public:
  Walk(Binding& op, ElementType type);

  void operator()(Run& run) const;
  double flops() const {
    return 2.0 * static_cast<double>(directions_ * shape_.length * shape_.batch) *
           static_cast<double>(width_ * shape_.hidden);
  }

 private:
  Ref bind_state(Binding& op, size_t input, size_t output) const;
  void plan_products(Binding& op);
  template <class T>
  void walk(const Run& run, int64_t direction) const;
  void multiply(const Run& run, int64_t direction, int64_t step, int part, const float* rows,
                float* gates) const;
  void multiply(const Run& run, int64_t direction, int64_t step, int part, const double* rows,
                double* gates) const;

  ElementType type_;
  Direction direction_;
  MatrixStack stack_;
  int64_t directions_, width_;
  RecurrenceShape shape_;
  std::vector<GateFunction> functions_;
  Ref inputs_, bias_, peepholes_, lengths_, y_, h_, c_, space_;
  int64_t y_direction_stride_ = 0;

  Weights r_;
  Ref scales_, rounded_, scratch_;
  std::vector<GemmPlan> products_;  // by part
  int64_t scratch_bytes_ = 0;
  int direction_threads_ = 1, product_threads_ = 1;
};

Walk::Walk(Binding& op, ElementType type)
    : type_(type),
      direction_(direction_of(op.node)),
      stack_(op.node, recurrent::r, op.shape(recurrent::r)),
      directions_(stack_.directions),
      width_(stack_.columns),
      functions_(gate_functions(op.node, cell_of(op.node), directions_)) {
  const Node& node = op.node;
  const bool batch_first = is_set(node, "layout");
  const Shape& x = op.shape(recurrent::x);
  const int64_t input_strides[] = {x[1] * directions_ * width_, directions_ * width_};
  shape_ = {.cell = cell_of(node),
            .length = x[batch_first],
            .batch = x[!batch_first],
            .hidden = stack_.depth,
            .input_time_stride = input_strides[batch_first],
            .input_batch_stride = input_strides[!batch_first],
            .clip = node.has("clip") ? node.real("clip") : HUGE_VALF,
            .couples_gates = is_set(node, "input_forget"),
            .resets_after_product = is_set(node, "linear_before_reset")};
  const Operand bias = op.input_as(recurrent::bias, type);
  bias_ = bias.ref;
  inputs_ = project_inputs(op, type, bias, directions_, width_).ref;
  peepholes_ = op.input_as(recurrent::peepholes, type).ref;
  lengths_ = op.input(recurrent::lengths).ref;
  h_ = bind_state(op, recurrent::initial_h, 1);
  if (shape_.cell == Cell::lstm) c_ = bind_state(op, recurrent::initial_c, 2);
  // Directions lie side by side, as the Transpose and Reshape that usually follow want them.
  if (const Operand y = op.output_as(0, type, batch_first ? Shape() : Shape{0, 2, 1, 3})) {
    y_ = y.ref;
    shape_.y_time_stride = y.strides[batch_first];
    shape_.y_batch_stride = y.strides[batch_first ? 0 : 2];
    y_direction_stride_ = y.strides[batch_first ? 2 : 1];
  }
  space_ = op.temporary(type, {directions_, shape_.batch, width_ + shape_.hidden}).ref;
  if (type == f32) {
    plan_products(op);
  } else {
    r_.ref = op.input(recurrent::r).ref;
  }
}

/// A state as [directions, batch, hidden], which starts as the input and ends as the output.
Ref Walk::bind_state(Binding& op, size_t input, size_t output) const {
  const Shape order = is_set(op.node, "layout") ? Shape{1, 0, 2} : Shape{0, 1, 2};
  const Operand state =
      op.has_output(output)
          ? op.output_as(output, type_, order)
          : op.temporary(type_, {directions_, shape_.batch, shape_.hidden}).transposed(order);
  op.copy(state, op.has_input(input) ? op.converted(op.strided_input(input), type_)
                                     : op.scalar(0, type_).expanded(state.shape));
  return state.ref;
}

void Walk::plan_products(Binding& op) {
  r_ = packed_weights(op, recurrent::r);
  scales_ = weight_scales(op, recurrent::r).ref;
  if (scales_) rounded_ = op.temporary(f32, {directions_, shape_.batch, shape_.hidden}).ref;
  const MicroKernels kernels = MicroKernels::of<WeightFormat::f32>();
  for (int part = 0; part < (shape_.cell == Cell::gru ? 2 : 1); ++part) {
    GemmShape shape;
    shape.grid[3] = shape_.batch;
    shape.depth = shape.a_steps[3] = shape_.hidden;
    shape.columns = stack_.part_columns(part);
    shape.out_steps[3] = width_;
    const MicroKernel& kernel = kernels.choose(shape);
    if (part == 0) {
      // Threads that take a direction each never wait for one another.
      product_threads_ = op.threads_for(kernel.nanoseconds(shape));
      if (directions_ == 2 && product_threads_ <= 2) {
        direction_threads_ =
            std::min(2, op.threads_for(2 * kernel.nanoseconds(shape) * static_cast<double>(shape_.length)));
        product_threads_ = 1;
      }
    }
    products_.emplace_back(kernel, std::move(shape), product_threads_);
    scratch_bytes_ = std::max(scratch_bytes_, products_.back().scratch_bytes());
  }
  scratch_ = op.scratch(checked_multiply(scratch_bytes_, directions_ * product_threads_));
}

void Walk::operator()(Run& run) const {
  for (int64_t b = 0; lengths_ && b < shape_.batch; ++b) {
    const int32_t length = run.data<int32_t>(lengths_)[b];
    check(length >= 0 && length <= shape_.length, "sequence_lens is {}, but there are {} times", length,
          shape_.length);
  }
  run.parallel_for(direction_threads_, directions_, [&](int64_t direction, int) {
    type_ == f32 ? walk<float>(run, direction) : walk<double>(run, direction);
  });
}

template <class T>
void Walk::walk(const Run& run, int64_t direction) const {
  const auto at = [&](Ref ref, int64_t stride, int64_t start = 0) {
    return ref ? run.data<T>(ref) + direction * stride + start : nullptr;
  };
  const auto times_r = [&](int64_t step, int part, const T* rows, T* gates) {
    run.check_cancelled();
    multiply(run, direction, step, part, rows, gates);
  };
  const int64_t state = shape_.batch * shape_.hidden;
  Recurrence<T>{.backward = direction == 1 || direction_ == Direction::reverse,
                .functions = &functions_[direction * function_count(shape_.cell)],
                .inputs = at(inputs_, width_),
                .bias = at(bias_, 2 * width_, width_),
                .peepholes = at(peepholes_, 3 * shape_.hidden),
                .lengths = run.data<int32_t>(lengths_),
                .y = at(y_, y_direction_stride_),
                .h = at(h_, state),
                .c = at(c_, state),
                .space = at(space_, shape_.batch * width_ + state),
                .multiply = times_r}
      .run(shape_);
}

void Walk::multiply(const Run& run, int64_t direction, int64_t step, int part, const float* rows,
                    float* gates) const {
  GemmData data{rows, r_.data(run) + stack_.offset(direction, part), gates};
  data.backward = step % 2 == 1;
  if (scales_) {
    const int64_t count = shape_.batch * shape_.hidden;
    float* const rounded = run.data<float>(rounded_) + direction * count;
    // ONNX Runtime takes the states from Y if it has one, where a sequence that has ended has zeros.
    std::copy_n(rows, count, rounded);
    for (int64_t b = 0; y_ && lengths_ && b < shape_.batch; ++b)
      if (run.data<int32_t>(lengths_)[b] < step)
        std::fill_n(rounded + b * shape_.hidden, shape_.hidden, 0.0f);
    round_to_8_bits(rounded, rounded, count);
    data.a = rounded;
    data.epilogue.scale = run.data<float>(scales_) + direction * width_;
  }
  const GemmPlan& product = products_[part];
  std::byte* const scratch = run.data(scratch_) + direction * product_threads_ * scratch_bytes_;
  if (product_threads_ == 1) return product.run(data, 0, product.task_count(), scratch);
  run.parallel_ranges(product_threads_, product.task_count(), 1, [&](int64_t begin, int64_t end, int worker) {
    product.run(data, begin, end, scratch + worker * scratch_bytes_);
  });
}

void Walk::multiply(const Run& run, int64_t direction, int64_t /*step*/, int part, const double* rows,
                    double* gates) const {
  const int64_t hidden = shape_.hidden;
  const double* r = run.data<double>(r_.ref) + (direction * width_ + part * stack_.first_columns) * hidden;
  for (int64_t b = 0; b < shape_.batch; ++b) {
    for (int64_t j = 0; j < stack_.part_columns(part); ++j) {
      double sum = 0;
      for (int64_t k = 0; k < hidden; ++k) sum += rows[b * hidden + k] * r[j * hidden + k];
      gates[b * width_ + j] = sum;
    }
  }
}

void bind_recurrent(Binding& op) {
  Walk walk(op, lane_type(op.type(recurrent::x)));
  const double flops = walk.flops();
  op.step(std::move(walk), flops);
}

constexpr Operator recurrent_operator(const char* name, const char* versions, const char* inputs,
                                      const char* outputs, const char* attributes, const char* domain = "") {
  return {.name = name,
          .domain = domain,
          .versions = versions,
          .inputs = inputs,
          .outputs = outputs,
          .types = *domain ? "T=float T1=int32 T2=int8|uint8" : "T=floats T1=int32",
          .attributes = attributes,
          .infer = infer_recurrent,
          .bind = bind_recurrent,
          .prepare = prepare_recurrent,
          .calls = "Gemm",
          .traits = {.cost = Cost::heavy}};
}

}  // namespace

#define OPTIONAL_INPUTS " B:T? sequence_lens:T1? initial_h:T?"
#define LSTM_INPUTS OPTIONAL_INPUTS " initial_c:T? P:T?"
#define ATTRIBUTES                                                \
  "activation_alpha:floats? activation_beta:floats? clip:float? " \
  "direction:string=forward hidden_size:int? layout:int=0@14.. output_sequence:int?@..6"

extern const Operator op_RNN = recurrent_operator("RNN", "1 7 14 22", "X:T W:T R:T" OPTIONAL_INPUTS,
                                                  "Y:T? Y_h:T?", ATTRIBUTES " activations:strings=Tanh,Tanh");
extern const Operator op_GRU =
    recurrent_operator("GRU", "1 3 7 14 22", "X:T W:T R:T" OPTIONAL_INPUTS, "Y:T? Y_h:T?",
                       ATTRIBUTES " activations:strings? linear_before_reset:int=0@3..");
extern const Operator op_LSTM =
    recurrent_operator("LSTM", "1 7 14 22", "X:T W:T R:T" LSTM_INPUTS, "Y:T? Y_h:T? Y_c:T?",
                       ATTRIBUTES " activations:strings? input_forget:int=0");
/// Its inputs and states are rounded to 8 bits, and then multiplied in f32.
extern const Operator op_ms_DynamicQuantizeLSTM = recurrent_operator(
    "DynamicQuantizeLSTM", "1",
    "X:T W:T2 R:T2" LSTM_INPUTS " W_scale:T W_zero_point:T2 R_scale:T R_zero_point:T2", "Y:T? Y_h:T? Y_c:T?",
    ATTRIBUTES " activations:strings? input_forget:int=0", microsoft_domain);

}  // namespace lissom
