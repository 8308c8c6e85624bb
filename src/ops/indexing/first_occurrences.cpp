// Microsoft's Unique. Unlike ONNX's, it does not sort, and no NaN equals another.

#include <cmath>

#include "ops/attention/heads.h"
#include "ops/core/work_meter.h"
#include "ops/indexing/lookup.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

void infer_first_occurrences(Inference& op) {
  op.set_dims(1, dims_of_rank(op, 0, 1));
  const Dims distinct{Dim::unknown()};
  for (const size_t output : {0, 2}) op.set_dims(output, distinct);
}

void bind_first_occurrences(Binding& op) {
  const Operand x = op.input(0), places = op.temporary(ElementType::i64, x.shape);
  op.set_output(1, places);
  op.step([x, keys = op.converted(x, ElementType::f32).ref, places = places.ref,
           values = op.dynamic_output(0), tallies = op.dynamic_output(2)](Run& run) {
    Dictionary seen;
    std::vector<int64_t> firsts, counts;
    WorkMeter meter(run);
    for (int64_t i = 0; i < x.shape[0]; ++i) {
      meter.add(4);
      const float key = run.data<float>(keys)[i] + 0.0f;  // both zeros are one key
      int64_t nowhere = Dictionary::absent;
      int64_t& place = std::isnan(key) ? nowhere : seen[as_key(key)];
      if (place == Dictionary::absent) {
        place = std::ssize(firsts);
        firsts.push_back(i);
        counts.push_back(0);
      }
      ++counts[place];
      run.data<int64_t>(places)[i] = place;
    }
    run.set_value(values, gathered(run.value(x).tensor(), 0, firsts));
    run.set_value(tallies, Tensor::of({std::ssize(counts)}, counts));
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
