// Microsoft's Unique. Unlike ONNX's, it does not sort, and no NaN equals another.

#include <algorithm>
#include <cmath>

#include "base/types/convert.h"
#include "ops/attention/heads.h"
#include "ops/core/work_meter.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

void infer_first_occurrences(Inference& op) {
  op.set_dims(1, dims_of_rank(op, 0, 1));
  const Dims distinct{Dim::unknown()};
  for (const size_t output : {0, 2}) op.set_dims(output, distinct);
}

void bind_first_occurrences(Binding& op) {
  const int64_t size = op.shape(0)[0];
  const Operand places = op.temporary(ElementType::i64, op.shape(0));
  op.set_output(1, places);
  op.step([size, type = op.type(0), x = op.input_as(0, ElementType::f32).ref, places = places.ref,
           values = op.dynamic_output(0), tallies = op.dynamic_output(2)](Run& run) {
    Dictionary seen;
    WorkMeter meter(run);
    const float* const elements = run.data<float>(x);
    int64_t *const all = run.data<int64_t>(places), count = 0;
    for (int64_t i = 0; i < size; ++i) {
      meter.add(4);
      const float key = elements[i] + 0.0f;  // both zeros are one key
      int64_t nowhere = Dictionary::absent;
      int64_t& place = std::isnan(key) ? nowhere : seen[as_key(key)];
      if (place == Dictionary::absent) place = count++;
      all[i] = place;
    }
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
