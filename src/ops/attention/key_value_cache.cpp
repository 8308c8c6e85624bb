#include "ops/attention/key_value_cache.h"

#include <cstring>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"
#include "ops/attention/heads.h"
#include "ops/elementwise/formula.h"
#include "ops/shape/copy_batch.h"

namespace lissom {

Operand updated_cache(Binding& op, const Operand& past, Operand fresh, Ref updates, int64_t rows,
                      bool may_append) {
  if (fresh && fresh.strides[3] != 1) fresh = op.arranged(fresh);
  const ElementType type = fresh ? fresh.type : past.type;
  Shape shape = fresh ? fresh.shape : past.shape;
  shape[2] = rows;
  const Operand present = op.temporary(type, shape);
  if (present.size() == 0) return present;
  if (past && may_append) op.allow_in_place(present, past);
  const int threads = op.threads_for(0.2 * static_cast<double>(present.size()));
  op.step([=, past_rows = past ? past.shape[2] : 0, past = past.ref, present = present.ref](Run& run) {
    const auto element = static_cast<int64_t>(size_of(type));
    const int64_t row = shape[3] * element, head_count = shape[1];
    const bool in_place = may_append && run.data(past) == run.data(present);
    run.parallel_for(threads, shape[0] * head_count, [&](int64_t index, int) {
      const int64_t b = index / head_count;
      const auto [first, kept, added] = run.data<CacheUpdate>(updates)[b];
      std::byte* const target = run.data(present) + index * rows * row;
      if (!in_place) {
        if (kept > 0) std::memcpy(target, run.data(past) + (index * past_rows + first) * row, kept * row);
        std::memset(target + (kept + added) * row, 0, (rows - kept - added) * row);
      }
      for (int64_t t = 0; t < added; ++t) {
        const int64_t offset =
            b * fresh.strides[0] + index % head_count * fresh.strides[1] + t * fresh.strides[2];
        std::memcpy(target + (kept + t) * row, run.data(fresh) + offset * element, row);
      }
    });
  });
  return present;
}

Operand overwritten_cache(Binding& op, const Operand& past, const Operand& fresh, int64_t first) {
  const Operand rows = op.converted(fresh, past.type), source = op.arranged(past);
  Operand present = op.temporary(past.type, past.shape);
  if (present.size() == 0) return present;
  if (rows.ref.buffer != source.ref.buffer) op.allow_in_place(present, source);
  const int64_t bytes = present.size() * static_cast<int64_t>(size_of(past.type));
  op.step([bytes, from = source.ref, to = present.ref,
           threads = op.threads_for(0.05 * static_cast<double>(bytes))](Run& run) {
    if (run.data(to) == run.data(from)) return;
    run.parallel_ranges(threads, bytes, 4096, [&](int64_t begin, int64_t end, int) {
      std::memcpy(run.data(to) + begin, run.data(from) + begin, end - begin);
    });
  });
  const size_t axis = past.rank() - 2;
  CopyBatch copies;
  copies.add(present.sliced(axis, first, rows.shape[axis]), rows);
  copies.emit(op);
  return present;
}

Operand CacheQuantization::quantized(Binding& op, const Operand& heads) const {
  using enum ElementType;
  Shape shape = heads.shape;
  shape[3] = shape[3] * bits / 8;
  if (heads.size() == 0) return op.temporary(bits == 8 ? i8 : u8, shape);
  Program program(op);
  const auto rounded_values = [&](int64_t first, int64_t step) {
    const auto read = [&](const Operand& all) {
      return program.convert(program.read(all.expanded(heads.shape).sliced(3, first, shape[3], step)), f32);
    };
    const float limit = bits == 8 ? 128 : 8;
    const Term rounded = apply(Unary::round, read(heads) * apply(Unary::reciprocal, read(scales)));
    return apply({Unary::clamp, -limit, limit - 1}, rounded);
  };
  if (bits == 8) return program.evaluate(program.convert(rounded_values(0, 1), i8));
  const Term low = rounded_values(0, 2) + int4_zero_point, high = rounded_values(1, 2) + int4_zero_point;
  return program.evaluate(program.convert(low + high * 16, u8));
}

const RowKernels* narrow_row_kernels(ElementType type) {
  const NarrowRowKernels& all = kernels<NarrowRowKernels>();
  switch (type) {
    case ElementType::f16: return &all.f16;
    case ElementType::bf16: return &all.bf16;
    case ElementType::i8: return &all.int8;
    case ElementType::u8: return &all.int4;
    default: return nullptr;
  }
}

Operand widened_cache(Binding& op, const Operand& cache, const Operand& scales, const Operand& recent,
                      ElementType type) {
  if (recent)
    return appended(op, op.converted(cache.sliced(2, 0, cache.shape[2] - recent.shape[2]), type), recent);
  if (!scales) return op.converted(cache, type);
  const int64_t heads = cache.shape[1], rows = cache.shape[2], size = scales.shape[3];
  const Operand wide = op.temporary(ElementType::f32, {cache.shape[0], heads, rows, size});
  op.step([=, out = wide.ref, scales = scales.ref, widen = narrow_row_kernels(cache.type)->widen](Run& run) {
    for (int64_t i = 0; i < cache.shape[0] * heads; ++i) {
      const std::byte* first = run.data(cache) + i / heads * cache.strides[0] + i % heads * cache.strides[1];
      widen(run.data<float>(out) + i * rows * size,
            {first, rows, size, cache.strides[2], run.data<float>(scales) + i % heads * size});
    }
  });
  return op.converted(wide, type);
}

int64_t resident_tokens(int64_t tokens, int64_t capacity, int64_t window) {
  return tokens <= capacity ? tokens : tokens - round_up(tokens - capacity, capacity - window + 1);
}

}  // namespace lissom
