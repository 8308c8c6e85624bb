#include "ops/recurrent/weights.h"

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

using enum ElementType;

struct PackedWeights {
  std::shared_ptr<const void> w, r;
};

size_t zero_input(size_t input) { return input == recurrent::w ? recurrent::w_zero : recurrent::r_zero; }

/// One value for each direction, or for each of its columns, as [directions, 1, 1 or columns].
Operand by_column(Binding& op, size_t input) {
  const Operand values = op.input_as(input, f32);
  return op.reshaped(values, {values.shape[0], 1, values.size() / values.shape[0]});
}

void subtract_zero_points(Tensor& matrices, const Tensor& zeros) {
  const int64_t directions = matrices.shape()[0], columns = matrices.shape()[2];
  const std::span<float> values = matrices.values<float>();
  const std::span<const float> points = zeros.values<float>();
  const int64_t rows = matrices.size() / columns;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t direction = row / (rows / directions);
    for (int64_t j = 0; j < columns; ++j)
      values[row * columns + j] -= points[zeros.size() == directions ? direction : direction * columns + j];
  }
}

std::shared_ptr<const void> pack_input(Preparation& op, size_t input) {
  const Tensor* matrices = op.constant(input);
  if (!matrices || matrices->rank() != 3 || matrices->size() == 0 || matrices->type() == f64) return nullptr;
  const MatrixStack stack(op.node, input, matrices->shape());
  Tensor zeros;
  uint64_t hash = 0;
  if (is_quantized(op.node)) {
    const Tensor* points = op.constant(zero_input(input));
    if (!points || matrices->type() != points->type() || size_of(points->type()) != 1) return nullptr;
    if (points->size() != stack.directions && points->size() != stack.directions * stack.columns)
      return nullptr;
    zeros = converted(*points, f32);
    for (const float point : zeros.values<float>()) hash = mix(hash, static_cast<int64_t>(point));
  } else if (!computes_in_f32(matrices->type())) {
    return nullptr;
  }
  const std::string layout =
      format_text("gates {} {} {} {}", name_of(active_isa()), stack.depth_first, stack.first_columns, hash);
  return op.pack(input, layout, stack.offset(stack.directions, 0) * sizeof(float), [&](void* packed) {
    Tensor floats = matrices->type() == f32 ? *matrices : converted(*matrices, f32);
    if (stack.depth_first) subtract_zero_points(floats, zeros);
    stack.pack(static_cast<float*>(packed), floats.data());
  });
}

}  // namespace

Cell cell_of(const Node& node) {
  const std::string_view type = node.type;
  return type == "RNN" ? Cell::plain : type == "GRU" ? Cell::gru : Cell::lstm;
}

MatrixStack::MatrixStack(const Node& node, size_t input, const Shape& shape)
    : depth_first(is_quantized(node)),
      directions(shape[0]),
      depth(shape[depth_first ? 1 : 2]),
      columns(shape[depth_first ? 2 : 1]),
      first_columns(input == recurrent::r && cell_of(node) == Cell::gru ? columns / 3 * 2 : columns) {}

int64_t MatrixStack::offset(int64_t direction, int part) const {
  const auto size = [&](int index) {
    return part_columns(index) == 0 ? 0 : round_up(packed_size(active_isa(), depth, part_columns(index)), 16);
  };
  return direction * (size(0) + size(1)) + part * size(0);
}

void MatrixStack::pack(float* packed, const void* floats) const {
  const int64_t row_stride = depth_first ? columns : 1, column_stride = depth_first ? 1 : depth;
  for (int64_t direction = 0; direction < directions; ++direction) {
    for (const int part : {0, 1}) {
      if (depth == 0 || part_columns(part) == 0) continue;
      const int64_t start = direction * depth * columns + part * first_columns * column_stride;
      pack_matrix(active_isa(), packed + offset(direction, part),
                  {static_cast<const std::byte*>(floats) + start * sizeof(float), row_stride, column_stride},
                  1, depth, part_columns(part));
    }
  }
}

std::shared_ptr<const void> prepare_recurrent(Preparation& op) {
  return std::make_shared<PackedWeights>(
      PackedWeights{pack_input(op, recurrent::w), pack_input(op, recurrent::r)});
}

Weights packed_weights(Binding& op, size_t input) {
  if (const auto* both = op.prepared<PackedWeights>()) {
    if (const void* packed = (input == recurrent::w ? both->w : both->r).get())
      return {static_cast<const float*>(packed)};
  }
  const MatrixStack stack(op.node, input, op.shape(input));
  Operand floats = op.input_as(input, f32);
  if (stack.depth_first && floats.size() > 0) {
    Program program(op);
    floats =
        op.arranged(program.evaluate(program.read(floats) - program.read(by_column(op, zero_input(input)))));
  }
  const Ref packed = op.temporary(f32, {stack.offset(stack.directions, 0)}).ref;
  op.step([=, floats = floats.ref](Run& run) { stack.pack(run.data<float>(packed), run.data(floats)); });
  return {nullptr, packed};
}

Operand weight_scales(Binding& op, size_t input) {
  if (!is_quantized(op.node)) return {};
  const Shape& shape = op.shape(input);
  return op.arranged(by_column(op, zero_input(input) - 1).selected(1, 0).expanded({shape[0], shape[2]}));
}

}  // namespace lissom
