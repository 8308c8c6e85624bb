#include "ops/attention/key_value_cache.h"

#include <cstring>

#include "base/arithmetic.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

/// What is added to a code of 4 bits, so that it is stored without a sign.
constexpr double nibble_offset = 8;

}  // namespace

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

Operand CacheQuantization::encode(Binding& op, const Operand& heads) const {
  using enum ElementType;
  Shape shape = heads.shape;
  shape[3] = shape[3] * bits / 8;
  if (heads.size() == 0) return op.temporary(bits == 8 ? i8 : u8, shape);
  Program program(op);
  const auto codes = [&](int64_t first, int64_t step) {
    const auto read = [&](const Operand& all) {
      return program.convert(program.read(all.expanded(heads.shape).sliced(3, first, shape[3], step)), f32);
    };
    const float limit = bits == 8 ? 128 : 8;
    const Term rounded = apply(Unary::round, read(heads) * apply(Unary::reciprocal, read(scales)));
    return apply({Unary::clamp, -limit, limit - 1}, rounded);
  };
  if (bits == 8) return program.evaluate(program.convert(codes(0, 1), i8));
  const Term low = codes(0, 2) + nibble_offset, high = codes(1, 2) + nibble_offset;
  return program.evaluate(program.convert(low + high * 16, u8));
}

Operand CacheQuantization::decode(Binding& op, const Operand& cache) const {
  using enum ElementType;
  Shape shape = cache.shape;
  shape[3] = shape[3] * 8 / bits;
  if (cache.size() == 0) return op.temporary(f32, shape);
  Program program(op);
  const Term stored = program.convert(program.read(cache), f32);
  if (bits == 8) return program.evaluate(stored * program.read(scales));
  const Term high = apply(Unary::floor, stored * (1.0 / 16));
  const Operand heads = op.temporary(f32, shape);
  for (const int64_t first : {0, 1}) {
    const auto part = [&](const Operand& all) {
      return all.expanded(shape).sliced(3, first, cache.shape[3], 2);
    };
    const Term code = (first == 0 ? stored - high * 16 : high) + -nibble_offset;
    op.copy(part(heads), program.evaluate(code * program.read(part(scales))));
  }
  return heads;
}

int64_t resident_tokens(int64_t tokens, int64_t capacity, int64_t window) {
  return tokens <= capacity ? tokens : tokens - round_up(tokens - capacity, capacity - window + 1);
}

}  // namespace lissom
