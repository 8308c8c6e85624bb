#include "ops/shape/copy_batch.h"

#include <cstring>

namespace lissom {

void CopyBatch::add(const Operand& target, const Operand& source) {
  const int64_t count = target.size();
  if (count == 0) return;
  const size_t size = size_of(target.type);
  const Shape strides = source.shape == target.shape ? source.strides : source.expanded(target.shape).strides;
  copies_.push_back({StridedCopy(size, target.shape, target.strides, strides), target.ref, source.ref});
  bytes_ += static_cast<double>(count * size);
}

void CopyBatch::emit(Binding& op) {
  if (copies_.empty()) return;
  constexpr double bytes_per_nanosecond = 20;
  op.step([copies = std::move(copies_), threads = op.threads_for(bytes_ / bytes_per_nanosecond)](Run& run) {
    if (threads == 1) {
      for (const Copy& copy : copies) copy.plan.run(run.data(copy.target), run.data(copy.source));
      return;
    }
    // A task takes the same share of every copy, since pieces often interleave in the target.
    const int64_t shares = 4 * threads;
    run.parallel_for(threads, shares, [&](int64_t share, int) {
      for (const Copy& copy : copies) {
        const int64_t pieces = copy.plan.piece_count();
        copy.plan.run(run.data(copy.target), run.data(copy.source), pieces * share / shares,
                      pieces * (share + 1) / shares);
      }
    });
  });
}

Operand zero_of(Binding& op, ElementType type) {
  Tensor zero(type, {});
  if (type != ElementType::string) std::memset(zero.data(), 0, zero.byte_size());
  return op.constant(std::move(zero));
}

Operand in_blocks(const Operand& operand, const Shape& outer) {
  Operand view(operand.type, {}, operand.ref);
  for (size_t axis = 0; axis < outer.size(); ++axis) {
    const int64_t inner = operand.shape[axis] / outer[axis];
    view.shape.append(Shape{outer[axis], inner});
    view.strides.append(Shape{operand.strides[axis] * inner, operand.strides[axis]});
  }
  return view;
}

}  // namespace lissom
