// MatMulBnb4, whose blocks run through a matrix [N, K] without regard to its rows.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "graph/graph.h"
#include "ops/core/preparation.h"
#include "ops/core/schema.h"
#include "ops/weight_only/steps.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;

/// What the quantised values stand for in FP4, and in NF4 (Dettmers et al., "QLoRA", 2023).
constexpr float bnb4_values[2][16] = {
    {0.0f, 1 / 192.0f, 2 / 3.0f, 1.0f, 1 / 3.0f, 0.5f, 1 / 6.0f, 0.25f, -0.0f, -1 / 192.0f, -2 / 3.0f, -1.0f,
     -1 / 3.0f, -0.5f, -1 / 6.0f, -0.25f},
    {-1.0f, -0.69619280f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0.0f,
     0.079580300f, 0.16093020f, 0.24611230f, 0.33791524f, 0.44070983f, 0.56261700f, 0.72295684f, 1.0f}};

void infer_bnb4(Inference& op) {
  const int64_t n = size_attribute(op.node, "N"), k = size_attribute(op.node, "K");
  const int64_t kind = op.node.integer("quant_type");
  check(kind == 0 || kind == 1, "quant_type must be 0 (FP4) or 1 (NF4), not {}", kind);
  const int64_t bytes = ceil_div(n * k, 2), blocks = ceil_div(n * k, block_size_attribute(op.node));
  check(may_be_at_most(bytes, product(op.dims(1))) && may_be_at_most(blocks, product(op.dims(2))),
        "B and absmax must have at least {} and {} elements", bytes, blocks);
  op.node.integer("transB") ? infer_weight_only_gemm(op, k, n) : infer_weight_only_gemm(op, n, k);
}

struct Bnb4Matrix {
  explicit Bnb4Matrix(const Node& node)
      : rows(size_attribute(node, "N")),
        length(size_attribute(node, "K")),
        block(block_size_attribute(node)),
        values(bnb4_values[node.integer("quant_type") != 0]) {}

  int64_t size() const { return rows * length; }

  /// The weights from `begin`, where a block starts, up to `end`.
  void decode(float* weights, const uint8_t* quantized, const float* scales, int64_t begin,
              int64_t end) const {
    for (int64_t start = begin; start < end; start += block) {
      const float scale = scales[start / block];
      // Here the first value of a byte is in its high bits.
      for (int64_t i = start, stop = std::min(start + block, end); i < stop; ++i)
        weights[i] = values[bits_at(quantized, i ^ 1, 4)] * scale;
    }
  }

  /// In blocks that end where the rows do. The weight-only GEMM takes those of 16 or more.
  WeightOnlyFormat format() const {
    const int64_t common = std::min(block, length & -length);
    return {4, common, length / common, values};
  }

  int64_t rows, length, block;
  const float* values;
};

/// The quantised values and the scales for the weight-only GEMM, or else a MatMul by the decoded weights.
struct PreparedBnb4 {
  std::shared_ptr<const void> quantized, scales;
  Edge decoded;
  Node matmul;
};

void pack_bnb4(PreparedBnb4& prepared, Preparation& op, const Bnb4Matrix& matrix, const Tensor& scales) {
  const Isa isa = active_isa();
  const WeightOnlyFormat format = matrix.format();
  const std::string layout = format_text("bnb4 {} {} {}", name_of(isa), matrix.length, matrix.block);
  const int64_t weight_bytes = weight_only_packer().packed_bytes(format.words(), matrix.rows);
  prepared.quantized = op.pack(1, layout, weight_bytes, [&](void* packed) {
    weight_only_packer().pack(packed, items_by_column(op.constant(1)->data(), matrix.rows, format.words()));
    for (uint32_t& word : std::span(static_cast<uint32_t*>(packed), weight_bytes / 4))
      word = (word & 0x0f0f0f0f) << 4 | (word >> 4 & 0x0f0f0f0f);
  });
  const auto repeat = [&](float* values, int64_t first, int64_t count) {
    const std::span<const float> given = scales.values<float>();
    for (int64_t i = 0; i < count * format.blocks; ++i)
      values[i] = given[(first * format.blocks + i) * format.block_size / matrix.block];
  };
  const BlockValues repeated{weight_only_packer(), matrix.rows, format.blocks, repeat};
  prepared.scales = op.pack(2, format_text("{} {}", layout, matrix.rows), repeated.packed_bytes(f32),
                            [&](void* packed) { repeated.pack(packed, f32); });
}

void decode_bnb4(PreparedBnb4& prepared, Preparation& op, const Bnb4Matrix& matrix, const Tensor& scales) {
  Tensor weights(f32, {matrix.rows, matrix.length});
  matrix.decode(weights.values<float>().data(), static_cast<const uint8_t*>(op.constant(1)->data()),
                scales.values<float>().data(), 0, matrix.size());
  op.packed_inputs = {1, 2};
  const Constant* sources[] = {op.node.inputs[1]->constant.get(), op.node.inputs[2]->constant.get()};
  make_constant(prepared.decoded, Constant::derived(LazyTensor(std::move(weights)), "bnb4", sources));
  Node& matmul = prepared.matmul =
      make_node("lissom::FusedMatMul", {op.node.inputs[0], &prepared.decoded}, {op.node.outputs[0]},
                {{"transB", op.node.integer("transB") != 0}});
  Preparation part = op.of_part(matmul);
  matmul.prepared = matmul.op->prepare(part);
  if (!part.packed_inputs.empty()) prepared.decoded.constant->drop();
}

std::shared_ptr<const void> prepare_bnb4(Preparation& op) {
  const Bnb4Matrix matrix(op.node);
  const Tensor *quantized = op.constant(1), *scales = op.constant(2);
  if (!quantized || !scales || matrix.size() == 0 || quantized->type() != u8 ||
      quantized->size() != ceil_div(matrix.size(), 2) ||
      scales->size() != ceil_div(matrix.size(), matrix.block) || !types::floats.contains(scales->type()))
    return nullptr;
  auto prepared = std::make_shared<PreparedBnb4>();
  const bool stays_narrow = op.node.integer("transB") && matrix.format().block_size >= 16;
  (stays_narrow ? pack_bnb4 : decode_bnb4)(*prepared, op, matrix, converted(*scales, f32));
  return prepared;
}

void bind_bnb4(Binding& op) {
  const Bnb4Matrix matrix(op.node);
  if (const auto* prepared = op.prepared<PreparedBnb4>()) {
    if (prepared->quantized)
      return emit_weight_only_gemm(op, matrix.format(), false,
                                   {{prepared->quantized.get()}, {prepared->scales.get()}}, {});
    const Operand factors[] = {op.converted(op.strided_input(0), f32),
                               op.constant(prepared->decoded.constant->tensor.get())};
    return op.set_output(0, op.converted(op.call(prepared->matmul, factors)[0], op.output_type(0)));
  }
  const Operand weights = op.temporary(f32, {matrix.rows, matrix.length});
  op.step([matrix, target = weights.ref, quantized = op.input(1).ref, scales = op.input_as(2, f32).ref,
           threads = op.threads_for(static_cast<double>(matrix.size()))](Run& run) {
    run.parallel_ranges(threads, matrix.size(), matrix.block, [&](int64_t begin, int64_t end, int) {
      matrix.decode(run.data<float>(target), run.data<uint8_t>(quantized), run.data<float>(scales), begin,
                    end);
    });
  });
  multiply_by_decoded(op, op.node.integer("transB") ? weights.transposed(Shape{1, 0}) : weights, {});
}

}  // namespace

extern const Operator op_ms_MatMulBnb4 = {
    .name = "MatMulBnb4",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 absmax:T1",
    .outputs = "Y:T1",
    .types = "T1=float|float16|bfloat16 T2=uint8",
    .attributes = "K:int N:int block_size:int quant_type:int training_mode:int=0 transB:int=1",
    .infer = infer_bnb4,
    .bind = bind_bnb4,
    .prepare = prepare_bnb4,
    .calls = "MatMul lissom::FusedMatMul",
    .traits = {.family = Family::gemm, .row_inputs = inputs_at<0>},
};

}  // namespace lissom
