// Operators that write into a copy of their first input. Each only works out where its updates go.
#include <utility>

#include "ops/core/attributes/choice.h"
#include "ops/indexing/lookup.h"
#include "ops/indexing/scatter_slices.h"

namespace lissom {
namespace {

ScatterReduction reduction_of(const Node& node) {
  if (!node.has("reduction")) return ScatterReduction::none;
  return choice<ScatterReduction>(node, "reduction", "none add mul max min mean");
}

void infer_scatter_nd(Inference& op) {
  reduction_of(op.node);
  same_shape(op);
  const Dims& data = op.dims(0);
  Dims updates = op.dims(1);
  check(!updates.empty(), "the indices must not be a scalar");
  const Dim depth = updates.back();
  if (!depth.known()) return;
  check(depth.value() <= std::ssize(data), "each index has {} numbers, but the data has only {} axes", depth,
        data.size());
  updates.pop_back();
  updates.append(data.from(static_cast<size_t>(depth.value())));
  check(may_equal(op.dims(2), updates), "the updates must have the shape {}, not {}", updates, op.dims(2));
}

void bind_scatter_nd(Binding& op) {
  const Operand positions = slice_positions(op, op.input_as(1, ElementType::i64), op.shape(0), 0);
  emit_scatter(op, op.strided_input(0), positions, op.strided_input(2), reduction_of(op.node));
}

void infer_scatter_elements(Inference& op) {
  reduction_of(op.node);
  check_element_indices(op);
  check(may_equal(op.dims(2), op.dims(1)), "the updates must have the shape {}, not {}", op.dims(1),
        op.dims(2));
  same_shape(op);
}

void bind_scatter_elements(Binding& op) {
  const size_t axis = check_element_indices(op);
  // Graph networks expand one index along a whole row, which then moves as one slice.
  Operand given = op.strided_input(1);
  Shape shape = op.shape(0);
  while (shape.size() > axis + 1 && given.size() > 0 && given.shape.back() == shape.back() &&
         (given.strides.back() == 0 || shape.back() == 1)) {
    shape.pop_back();
    given = given.selected(shape.size(), 0);
  }
  const Operand indices = op.converted(op.arranged(given), ElementType::i64);
  const Operand positions = op.temporary(ElementType::i64, indices.shape);
  Shape strides = dense_strides(shape);
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  op.step([indices, to = positions.ref, strides, axis_stride, extent = op.shape(0)[axis]](Run& run) {
    const int64_t* index = run.data<int64_t>(indices);
    int64_t* position = run.data<int64_t>(to);
    const auto outer = indices.shape.slice(0, indices.rank() - 1);
    const int64_t width = indices.shape.back(), step = strides.back(), limit = extent, stride = axis_stride;
    for (int64_t row = 0, rows = width ? element_count(outer) : 0; row < rows; ++row) {
      const int64_t start = offset_of(row, outer, strides);
      for (int64_t i = 0; i < width; ++i) {
        const int64_t value = *index++;
        *position++ =
            start + i * step + (value >= 0 && value < limit ? value : checked_index(value, limit)) * stride;
      }
    }
  });
  emit_scatter(op, op.strided_input(0), positions, op.strided_input(2), reduction_of(op.node));
}

enum class CacheMode { linear, circular };

CacheMode cache_mode(const Node& node) { return choice<CacheMode>(node, "mode", "linear circular"); }

void infer_tensor_scatter(Inference& op) {
  cache_mode(op.node);
  const Dims &cache = op.dims(0), &update = op.dims(1);
  const size_t axis = normalize_axis(op.node.integer("axis"), cache.size());
  check(axis != 0, "the sequence axis cannot be the batch axis");
  bool fits = update.size() == cache.size();
  for (size_t i = 0; fits && i < cache.size(); ++i) {
    fits = i == axis ? may_be_at_most(update[i], cache[i]) : may_equal(update[i], cache[i]);
  }
  check(fits, "an update of shape {} does not fit a cache of shape {}", update, cache);
  if (op.has_input(2)) {
    check(may_equal(op.dims(2), cache.slice(0, 1)), "there must be one write index for each of {} samples",
          cache[0]);
  }
  same_shape(op);
}

void bind_tensor_scatter(Binding& op) {
  const size_t axis = normalize_axis(op.node.integer("axis"), op.rank(0));
  const int64_t sequences = element_count(op.shape(0).slice(0, axis)), length = op.shape(1)[axis];
  const Operand positions = op.temporary(ElementType::i64, {sequences, length});
  op.step([starts = op.input(2).ref, to = positions.ref, sequences, length, capacity = op.shape(0)[axis],
           per_sample = sequences / op.shape(0)[0], mode = cache_mode(op.node)](Run& run) {
    int64_t* position = run.data<int64_t>(to);
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      const int64_t start = starts ? run.data<int64_t>(starts)[sequence / per_sample] : 0;
      check(mode == CacheMode::circular || (start >= 0 && start <= capacity - length),
            "the write index {} is outside the range [0, {}]", start, capacity - length);
      const int64_t first = start % capacity + capacity;
      for (int64_t i = 0; i < length; ++i) *position++ = sequence * capacity + (first + i) % capacity;
    }
  });
  emit_scatter(op, op.strided_input(0), positions, op.strided_input(1), ScatterReduction::none);
}

}  // namespace

extern const Operator op_ScatterND = {
    .name = "ScatterND",
    .versions = "11 13 16 18 29",
    .inputs = "data:T indices:Tind updates:T",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "reduction:string=none@16..",
    .narrow_inputs = "data>output",
    .infer = infer_scatter_nd,
    .bind = bind_scatter_nd,
};

extern const Operator op_ScatterElements = {
    .name = "ScatterElements",
    .versions = "11 13 16 18 29",
    .inputs = "data:T indices:Tind updates:T",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "axis:int=0 reduction:string=none@16..",
    .infer = infer_scatter_elements,
    .bind = bind_scatter_elements,
};

extern const Operator op_Scatter = {
    .name = "Scatter",
    .versions = "9 11",
    .inputs = "data:T indices:Tind updates:T",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "axis:int=0",
    .infer = infer_scatter_elements,
    .bind = bind_scatter_elements,
};

extern const Operator op_TensorScatter = {
    .name = "TensorScatter",
    .versions = "24",
    .inputs = "past_cache:T update:T write_indices:int64?",
    .outputs = "present_cache:T",
    .types = "T=tensors",
    .attributes = "axis:int=-2 mode:string=linear",
    .narrow_inputs = "past_cache>present_cache",
    .infer = infer_tensor_scatter,
    .bind = bind_tensor_scatter,
};

}  // namespace lissom
