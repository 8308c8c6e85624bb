#include <cmath>

#include "base/types/element_traits.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

constexpr const char* too_long = "the range from {} to {} in steps of {} has too many elements";

Dim integer_count(Dim start, Dim limit, Dim delta) {
  check(delta != 0, "delta must not be 0");
  if (!start.known() || !limit.known() || !delta.known()) {
    return delta == 1 ? max(limit - start, 0) : Dim::unknown();
  }
  const bool rising = delta.value() > 0;
  if (rising ? limit.value() <= start.value() : limit.value() >= start.value()) return 0;
  // Unsigned, since the distance may not fit an int64.
  const auto along = [&](Dim x) { return static_cast<uint64_t>(x.value()) * (rising ? 1 : UINT64_MAX); };
  const uint64_t last = (along(limit) - along(start) - 1) / along(delta);
  check(last < INT64_MAX, too_long, start, limit, delta);
  return static_cast<int64_t>(last + 1);
}

Dim real_count(double start, double limit, double delta) {
  check(delta != 0, "delta must not be 0");
  const double count = std::ceil((limit - start) / delta);
  check(count < 0x1p62, too_long, start, limit, delta);
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

void infer_range(Inference& op) {
  for (size_t i = 0; i < 3; ++i) {
    check(may_equal(product(op.dims(i)), 1), "input {} must be a scalar, not of shape {}", i, op.dims(i));
  }
  Dim count = Dim::unknown();
  if (types::floats.contains(op.type(0))) {
    const auto start = op.read_reals(0), limit = op.read_reals(1), delta = op.read_reals(2);
    if (start && limit && delta) count = real_count((*start)[0], (*limit)[0], (*delta)[0]);
  } else {
    const auto start = op.read_dims(0), limit = op.read_dims(1), delta = op.read_dims(2);
    if (start && limit && delta) count = integer_count((*start)[0], (*limit)[0], (*delta)[0]);
  }
  op.set_dims(0, {count});
}

template <class T>
void emit_range(Binding& op, ElementType type, T start, T delta) {
  const Operand output = op.output_as(0, type);
  op.step([y = output.ref, count = output.size(), start, delta](Run& run) {
    T* const elements = run.data<T>(y);
    for (int64_t i = 0; i < count; ++i) elements[i] = start + static_cast<T>(i) * delta;
  });
}

/// Floats are computed as doubles, which is at least as precise as any stash_type.
void bind_range(Binding& op) {
  if (types::floats.contains(op.type(0))) {
    return emit_range(op, ElementType::f64, (*op.read_reals(0))[0], (*op.read_reals(2))[0]);
  }
  emit_range<uint64_t>(op, ElementType::i64, *op.read_integer(0), *op.read_integer(2));
}

}  // namespace

extern const Operator op_Range = {
    .name = "Range",
    .versions = "11 27",
    .inputs = "start:T limit:T delta:T",
    .outputs = "output:T",
    .types = "T=floats|signed_integers",
    .attributes = "stash_type:int=1@27..",
    .infer = infer_range,
    .bind = bind_range,
    .traits = {.grows = true},
};

}  // namespace lissom
