#include "ops/quantized/pool_step.h"

#include "ops/gemm/steps.h"
#include "ops/quantized/quant_params.h"

namespace lissom {

bool suits_int8_pool(const Operand& image, const Window& window) {
  double taps = 1;
  for (const WindowAxis& axis : window) taps *= static_cast<double>(axis.kernel);
  return is_byte(image.type) && image.size() > 0 && image.strides[1] == 1 && window.size() <= max_grid_axes &&
         taps <= largest_int8_window;
}

void emit_int8_pool(Binding& op, DepthwiseKind kind, const Operand& image, const QuantParams& quant,
                    const Window& window, const Operand& out) {
  const GridAxes axes(window);
  const DepthwiseShape shape{.kind = kind,
                             .batch = image.shape[0],
                             .channels = image.shape[1],
                             .window = axes.select(window),
                             .input_strides = axes.strides(image),
                             .counts_padding = is_set(op.node, "count_include_pad")};
  op.step([pool = Int8Pool(active_isa(), shape, quant), threads = op.threads_for(shape.terms() / 50),
           input = image.ref, target = out.ref](Run& run) {
    run.parallel_ranges(threads, pool.task_count(), 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task)
        pool.run(run.data(target), run.data<uint8_t>(input), task);
    });
  });
}

}  // namespace lissom
