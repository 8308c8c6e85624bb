// The searches' rule against repeated n-grams, as an operator of its own.
#include <cmath>

#include "ops/core/work_meter.h"
#include "ops/search/logits.h"

namespace lissom {
namespace {

void infer_ngram_block(Inference& op) {
  check(op.node.integer("ngram_size") > 0, "ngram_size must be positive");
  check(op.rank(0) == 2 && op.rank(1) == 2 && may_equal(op.dims(0)[0], op.dims(1)[0]),
        "the tokens and the scores must be matrices with a row for each sequence");
  op.set_dims(0, op.dims(1));
}

void bind_ngram_block(Binding& op) {
  const Operand scores = op.output(0);
  op.copy(scores, op.strided_input(1));
  op.step([tokens = op.input(0).ref, length = op.shape(0)[1], target = scores.ref, rows = scores.shape[0],
           size = scores.shape[1], n = op.node.integer("ngram_size")](Run& run) {
    WorkMeter meter(run);
    for (int64_t row = 0; row < rows; ++row) {
      const std::span sequence(run.data<const int64_t>(tokens) + row * length, length);
      for_each_repeating_token(sequence, n, meter, [&](int64_t token) {
        check(token >= 0 && token < size, "the token {} is outside a vocabulary of {}", token, size);
        run.data<float>(target)[row * size + token] = -INFINITY;
      });
    }
  });
}

}  // namespace

extern const Operator op_ms_NGramRepeatBlock = {
    .name = "NGramRepeatBlock",
    .domain = microsoft_domain,
    .inputs = "input_ids:Tid scores:T",
    .outputs = "scores_out:T",
    .types = "Tid=int64 T=float",
    .attributes = "ngram_size:int",
    .infer = infer_ngram_block,
    .bind = bind_ngram_block,
};

}  // namespace lissom
