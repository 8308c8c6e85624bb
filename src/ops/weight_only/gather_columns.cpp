// GatherColumns: an embedding that is tied to the output projection, looked up in that one's packed weights.

#include <algorithm>

#include "ops/weight_only/nbits_weights.h"

namespace lissom {
namespace {

void infer_gather_columns(Inference& op) {
  Dims result = op.dims(0);
  result.push_back(op.node.integer("K"));
  op.set_dims(0, std::move(result));
}

/// As in GatherBlockQuantized, an index that is out of range gives zeros.
void bind_gather_columns(Binding& op) {
  const auto* prepared = op.prepared<NBitsWeights>();
  const NBitsWeights weights = prepared ? *prepared : NBitsWeights(op.node);
  const PackedWeightOnly b = weights.packed(op);
  const Operand indices = op.input_as(0, ElementType::i64), out = op.output_as(0, ElementType::f32);
  op.step([b, format = weights.format, columns = weights.columns, count = indices.size(),
           indices = indices.ref, threads = op.threads_for(static_cast<double>(out.size())), out = out.ref,
           &packer = weight_only_packer()](Run& run) {
    const PackedWeightOnlyMatrix matrix{packer,
                                        format,
                                        columns,
                                        b.quantized.data<uint32_t>(run),
                                        b.scales.data<std::byte>(run),
                                        b.zero_points.data<std::byte>(run)};
    run.parallel_for(threads, count, [&](int64_t i, int) {
      float* const target = run.data<float>(out) + i * format.depth();
      const int64_t index = run.data<int64_t>(indices)[i];
      if (index < -columns || index >= columns) {
        std::fill_n(target, format.depth(), 0.0f);
      } else {
        matrix.dequantize_column(target, index < 0 ? index + columns : index);
      }
    });
  });
}

}  // namespace

/// The rewrite that makes it has checked the weights, which are whole blocks.
extern const Operator op_GatherColumns = {
    .name = "GatherColumns",
    .domain = internal_domain,
    .inputs = "indices:int32|int64 B:uint8 scales:T zero_points:uint8?",
    .outputs = "output:T",
    .types = "T=float|float16|bfloat16",
    .attributes = "K:int N:int bits:int block_size:int",
    .infer = infer_gather_columns,
    .bind = bind_gather_columns,
    .prepare = [](Preparation& op) -> std::shared_ptr<const void> { return NBitsWeights::prepare(op); },
    .traits = {.expands_weights = true},
};

}  // namespace lissom
