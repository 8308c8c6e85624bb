#include <algorithm>

#include "base/types/convert.h"
#include "ops/indexing/lookup.h"

namespace lissom {
namespace {

size_t gather_axis(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0)); }

/// The indices, if they are few and known already.
std::optional<Shape> peek_indices(Inference& op, int64_t most) {
  const Dim count = product(op.dims(1));
  if (!count.known() || count.value() > most) return std::nullopt;
  const std::optional<Tensor> indices = op.peek_tensor(1);
  if (!indices) return std::nullopt;
  return Shape(converted(*indices, ElementType::i64).values<const int64_t>());
}

void infer_gather(Inference& op) {
  const Dims& data = op.dims(0);
  const size_t axis = gather_axis(op);
  Dims dims = data.slice(0, axis);
  dims.append(op.dims(1));
  dims.append(data.from(axis + 1));
  op.set_dims(0, std::move(dims));

  const std::optional<Dims> values = data.size() == 1 ? op.peek_dims(0) : std::nullopt;
  const std::optional<Shape> indices = values ? peek_indices(op, max_tracked_values) : std::nullopt;
  if (!indices) return;
  Dims picked;
  for (const int64_t index : *indices) picked.push_back((*values)[checked_index(index, std::ssize(*values))]);
  op.set_values(0, std::move(picked));
}

bool is_unaligned_table(Binding& op) {
  const std::optional<Tensor> table = op.strided_input(0).contiguous() ? op.peek_tensor(0) : std::nullopt;
  return table && reinterpret_cast<uintptr_t>(table->data()) % size_of(table->type()) != 0;
}

void bind_gather(Binding& op) {
  const Operand& data = op.strided_input(0);
  const size_t axis = gather_axis(op);
  const std::optional<Shape> single = peek_indices(op, 1);
  if (single && !is_unaligned_table(op)) {
    const Operand slice = data.selected(axis, checked_index((*single)[0], data.shape[axis]));
    return op.set_output(0, op.reshaped(slice, op.output_shape(0)));
  }
  const Operand indices = op.input_as(1, ElementType::i64);
  const Operand source = op.reshaped(data, around_axis(data.shape, axis));
  emit_gather(op, op.output(0).ref, source, indices.ref, indices.size());
}

void infer_gather_elements(Inference& op) {
  check_element_indices(op);
  op.set_dims(0, op.dims(1));
}

void bind_gather_elements(Binding& op) {
  const Operand& data = op.strided_input(0);
  const size_t axis = gather_axis(op);
  Operand indices = op.converted(op.strided_input(1), ElementType::i64);
  if (indices.shape.back() > 1 && indices.strides.back() != 1) indices = op.arranged(indices);
  const auto size = static_cast<int64_t>(size_of(data.type));
  Shape strides = data.strides;
  strides[axis] = 0;
  const Lookup lookup{size, data.shape[axis], data.strides[axis] * size, strides.back() * size};
  const int64_t width = indices.shape.back();
  op.step([from = data.ref, to = op.output(0).ref, indices, strides, lookup, width,
           rows = indices.size() / width,
           threads = op.threads_for(0.5 * static_cast<double>(indices.size()))](Run& run) {
    const auto outer = indices.shape.slice(0, indices.rank() - 1);
    run.parallel_ranges(threads, rows, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        gather_checked(run.data(to) + row * width * lookup.item_bytes,
                       run.data(from) + offset_of(row, outer, strides) * lookup.item_bytes,
                       run.data<int64_t>(indices) + offset_of(row, outer, indices.strides), width, lookup);
      }
    });
  });
}

size_t batch_rank_of(const Inference& op) {
  const int64_t rank = op.node.has("batch_dims") ? op.node.integer("batch_dims") : 0;
  check(rank >= 0 && rank <= std::ssize(op.dims(0)) && rank < std::ssize(op.dims(1)),
        "batch_dims is {}, but must be at most the data's rank, and less than that of the indices", rank);
  return static_cast<size_t>(rank);
}

void infer_gather_nd(Inference& op) {
  const size_t batch_rank = batch_rank_of(op);
  const Dims& data = op.dims(0);
  Dims dims = op.dims(1);
  const Dim depth = dims.back();
  if (!depth.known()) return;
  check(depth.value() <= static_cast<int64_t>(data.size() - batch_rank),
        "each index has {} numbers, but the data has only {} axes to index", depth, data.size() - batch_rank);
  dims.pop_back();
  for (size_t axis = 0; axis < batch_rank; ++axis)
    dims[axis] = merge(dims[axis], data[axis], "the batch sizes");
  dims.append(data.from(batch_rank + static_cast<size_t>(depth.value())));
  op.set_dims(0, std::move(dims));
}

void bind_gather_nd(Binding& op) {
  const Shape& shape = op.shape(0);
  const size_t batch_rank = batch_rank_of(op);
  const size_t indexed = batch_rank + static_cast<size_t>(op.shape(1).back());
  const Operand positions = slice_positions(op, op.input_as(1, ElementType::i64), shape, batch_rank);
  const Operand slices = op.reshaped(
      op.strided_input(0), {1, element_count(shape.slice(0, indexed)), element_count(shape.from(indexed))});
  emit_gather(op, op.output(0).ref, slices, positions.ref, positions.size());
}

}  // namespace

extern const Operator op_Gather = {
    .name = "Gather",
    .versions = "1 11 13",
    .inputs = "data:T indices:Tind",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "axis:int=0",
    .infer = infer_gather,
    .bind = bind_gather,
    .traits = {.family = Family::gather, .reads_unaligned = true},
};

extern const Operator op_GatherElements = {
    .name = "GatherElements",
    .versions = "11 13",
    .inputs = "data:T indices:Tind",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "axis:int=0",
    .infer = infer_gather_elements,
    .bind = bind_gather_elements,
    .traits = {.family = Family::gather},
};

extern const Operator op_GatherND = {
    .name = "GatherND",
    .versions = "11 12 13 29",
    .inputs = "data:T indices:Tind",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "batch_dims:int=0@12..",
    .infer = infer_gather_nd,
    .bind = bind_gather_nd,
    .traits = {.family = Family::gather},
};

}  // namespace lissom
