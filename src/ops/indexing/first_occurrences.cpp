// Microsoft's Unique. Unlike ONNX's, it does not sort, and no NaN equals another.

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "ops/attention/heads.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// Numbers the distinct elements as they first occur, and returns their count. `slots` is room for a hash
/// table of positions, whose size is a power of two above that of `x`.
int64_t number_distinct(int64_t* places, std::span<const float> x, std::span<int64_t> slots,
                        WorkMeter meter) {
  std::ranges::fill(slots, -1);
  int64_t count = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    int64_t first = -1;
    // Adding zero makes both zeros one key.
    for (uint64_t hash = mix(0, std::bit_cast<uint32_t>(x[i] + 0.0f)); !std::isnan(x[i]); ++hash) {
      meter.add();
      int64_t& slot = slots[hash & (slots.size() - 1)];
      first = slot;
      if (first < 0) slot = static_cast<int64_t>(i);
      if (first < 0 || x[first] == x[i]) break;
    }
    places[i] = first < 0 ? count++ : places[first];
  }
  return count;
}

void infer_first_occurrences(Inference& op) {
  op.set_dims(1, dims_of_rank(op, 0, 1));
  const Dims distinct{Dim::unknown()};
  for (const size_t output : {0, 2}) op.set_dims(output, distinct);
}

void bind_first_occurrences(Binding& op) {
  const int64_t size = op.shape(0)[0];
  const Operand places = op.temporary(ElementType::i64, op.shape(0));
  op.set_output(1, places);
  const auto slot_count = std::bit_ceil(2 * static_cast<uint64_t>(size));
  op.step([size, type = op.type(0), x = op.input_as(0, ElementType::f32).ref, places = places.ref, slot_count,
           slots = op.scratch(checked_multiply(static_cast<int64_t>(slot_count), sizeof(int64_t))),
           values = op.dynamic_output(0), tallies = op.dynamic_output(2)](Run& run) {
    const float* const elements = run.data<float>(x);
    int64_t* const all = run.data<int64_t>(places);
    const int64_t count =
        number_distinct(all, {elements, static_cast<size_t>(size)},
                        {run.data<int64_t>(slots), static_cast<size_t>(slot_count)}, WorkMeter(run));
    Tensor firsts(ElementType::f32, {count}), counts(ElementType::i64, firsts.shape());
    auto* const totals = static_cast<int64_t*>(counts.data());
    std::fill_n(totals, count, 0);
    for (int64_t i = 0; i < size; ++i) {
      if (totals[all[i]]++ == 0) static_cast<float*>(firsts.data())[all[i]] = elements[i];
    }
    run.set_value(values, converted(firsts, type));
    run.set_value(tallies, std::move(counts));
  });
}

}  // namespace

extern const Operator op_ms_Unique = {
    .name = "Unique",
    .domain = microsoft_domain,
    .inputs = "x:T",
    .outputs = "y:T idx:int64 counts:int64",
    .types = "T=float|float16|bfloat16",
    .infer = infer_first_occurrences,
    .bind = bind_first_occurrences,
};

}  // namespace lissom
