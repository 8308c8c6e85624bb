#include "ops/attention/attention_step.h"

#include "base/arithmetic.h"

namespace lissom {

void emit_attention(Binding& op, const AttentionShape& shape, const AttentionRefs& refs) {
  const int threads = op.threads_for(shape.nanoseconds());
  const Attention attention(active_isa(), shape, threads);
  const Ref scratch = op.scratch(checked_multiply(attention.scratch_bytes(), threads));
  op.step(
      [=](Run& run) {
        const AttentionData data{run.data<float>(refs.q),    run.data<float>(refs.k),
                                 run.data<float>(refs.v),    run.data<float>(refs.mask),
                                 run.data<float>(refs.out),  run.data<KeySpan>(refs.span),
                                 run.data<float>(refs.sink), refs.position};
        run.parallel_for(threads, attention.task_count(), [&](int64_t task, int worker) {
          attention.run(data, task, task + 1, run.data(scratch) + worker * attention.scratch_bytes());
        });
      },
      shape.flops());
}

}  // namespace lissom
