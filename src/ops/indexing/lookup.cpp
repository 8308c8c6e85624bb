#include "ops/indexing/lookup.h"

#include <algorithm>

namespace lissom {

int64_t checked_index(int64_t index, int64_t extent) {
  check(index >= -extent && index < extent, "the index {} is outside the range [{}, {}]", index, -extent,
        extent - 1);
  return index < 0 ? index + extent : index;
}

void gather_checked(std::byte* list, const std::byte* array, const int64_t* indices, int64_t count,
                    const Lookup& lookup) {
  const int64_t moved = gather_items(list, array, indices, count, lookup);
  if (moved < count) checked_index(indices[moved], lookup.extent);
}

Shape around_axis(const Shape& shape, size_t axis) {
  return {element_count(shape.slice(0, axis)), shape[axis], element_count(shape.from(axis + 1))};
}

void emit_gather(Binding& op, Ref target, Operand source, Ref indices, int64_t count) {
  if (source.shape[2] > 1 && source.strides[2] != 1) source = op.arranged(source);
  const auto size = static_cast<int64_t>(size_of(source.type));
  const Lookup lookup{source.shape[2] * size, source.shape[1], source.strides[1] * size};
  const int64_t items = source.shape[0] * count;
  const int threads = op.threads_for(static_cast<double>(items) * (0.5 + 0.05 * lookup.item_bytes));
  op.step([=, from = source.ref, outer_stride = source.strides[0] * size](Run& run) {
    run.parallel_ranges(threads, items, 1, [&](int64_t item, int64_t end, int) {
      for (int64_t outer = item / count, first = item % count; item < end; ++outer, first = 0) {
        const int64_t length = std::min(count - first, end - item);
        gather_checked(run.data(target) + item * lookup.item_bytes, run.data(from) + outer * outer_stride,
                       run.data<int64_t>(indices) + first, length, lookup);
        item += length;
      }
    });
  });
}

Tensor gathered(const Tensor& source, size_t axis, std::span<const int64_t> indices) {
  Shape shape = source.shape();
  const Shape sizes = around_axis(shape, axis);
  const int64_t count = shape[axis] = std::ssize(indices);
  Tensor result(source.type(), shape);
  const int64_t item_bytes = sizes[2] * static_cast<int64_t>(size_of(source.type()));
  for (int64_t outer = 0; outer < sizes[0] && result.size() > 0; ++outer) {
    gather_checked(static_cast<std::byte*>(result.data()) + outer * count * item_bytes,
                   static_cast<const std::byte*>(source.data()) + outer * sizes[1] * item_bytes,
                   indices.data(), count, {item_bytes, sizes[1], item_bytes});
  }
  return result.type() == ElementType::string ? result.clone() : result;
}

std::vector<int64_t> set_positions(const uint8_t* flags, int64_t count) {
  size_t total = 0;
  for (int64_t i = 0; i < count; ++i) total += flags[i] != 0;
  std::vector<int64_t> positions(total);
  // Without a branch on the flags, which are often as good as random.
  int64_t *next = positions.data(), *const end = next + total;
  for (int64_t i = 0; next != end; next += flags[i++] != 0) *next = i;
  return positions;
}

int64_t offset_of(int64_t position, std::span<const int64_t> shape, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 1; position /= shape[axis]) {
    offset += position % shape[axis] * strides[axis];
  }
  return shape.empty() ? 0 : offset + position * strides[0];
}

Operand slice_positions(Binding& op, const Operand& indices, const Shape& shape, size_t batch_rank) {
  const Shape extents = shape.slice(batch_rank, batch_rank + indices.shape.back());
  const int64_t batches = element_count(shape.slice(0, batch_rank));
  const int64_t per_batch = element_count(indices.shape.slice(batch_rank, indices.rank() - 1));
  Operand positions = op.temporary(ElementType::i64, {batches * per_batch});
  op.step([from = indices.ref, to = positions.ref, extents, batches, per_batch](Run& run) {
    const int64_t* index = run.data<int64_t>(from);
    int64_t* next = run.data<int64_t>(to);
    const std::span<const int64_t> limits = extents;
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t i = 0; i < per_batch; ++i) {
        int64_t position = batch;
        for (const int64_t extent : limits) {
          const int64_t value = *index++;
          position =
              position * extent + (value >= 0 && value < extent ? value : checked_index(value, extent));
        }
        *next++ = position;
      }
    }
  });
  return positions;
}

size_t check_element_indices(const Inference& op) {
  const Dims &data = op.dims(0), &indices = op.dims(1);
  const size_t axis = normalize_axis(op.node.integer("axis"), data.size());
  check(indices.size() == data.size(), "the indices must have rank {}, not {}", data.size(), indices.size());
  for (size_t i = 0; i < data.size(); ++i) {
    check(i == axis || may_be_at_most(indices[i], data[i]), "the indices are longer than the data on axis {}",
          i);
  }
  return axis;
}

}  // namespace lissom
