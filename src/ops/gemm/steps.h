// Emitting the steps that run the GEMM, Winograd and depthwise kernels.
#pragma once

#include <span>
#include <vector>

#include "kernels/conv/depthwise.h"
#include "kernels/gemm/float/gemm.h"
#include "kernels/winograd/line.h"
#include "ops/core/binding.h"

namespace lissom {

/// Whether a type is computed in f32. The others take wide_products.h or plain loops.
inline bool computes_in_f32(ElementType type) {
  return type == ElementType::f32 || type == ElementType::f16 || type == ElementType::bf16;
}

/// Whether the node has an integer attribute that is not 0.
bool is_set(const Node& node, const char* flag);

/// False only if the shape is known not to broadcast to the target.
bool may_broadcast_to(const Dims& shape, const Dims& target);

/// The shape of a MatMul. Throws if the operands do not fit together.
Dims matmul_dims(const Dims& a, const Dims& b);

/// The operand in f32 and with consecutive elements along an axis: copied into `order` if they are not.
Operand f32_rows(Binding& op, const Operand& operand, size_t axis, std::span<const int64_t> order = {});
/// The same for the channels of an image.
Operand f32_pixels(Binding& op, const Operand& image);

/// All leading axes as one.
Operand as_matrix(Binding& op, const Operand& operand);
/// Fills in the shape of a product of matrices that are not packed, or of stacks of them, whose batches
/// broadcast to that of `out`. The rows of `a` and `out` have consecutive elements.
void describe_stacks(GemmShape& shape, const Operand& a, const Operand& b, const Operand& out);

/// What follows the sums: see Epilogue. Each operand may be absent.
struct EpilogueOperands {
  Operand scale;  // row-major, like the bias
  Operand bias;
  Operand residual;
  UnaryOperation activation;
  Operand shift;
};

/// The guards of a fused GEMM, whose inputs are two operands, a bias, a scale, a residual and a shift.
bool guard_fused(Inference& op, const Dims& output, Dim channels);
EpilogueOperands fused_epilogue(Binding& op);

/// Floats that `prepare` has packed, or else that lie in a buffer.
struct Weights {
  const void* prepared = nullptr;
  Ref ref;
  const LostTap* lost_taps = nullptr;  // of filters for Winograd's method
  /// Only a GEMM takes f16 and bf16.
  ElementType type = ElementType::f32;

  const float* data(const Run& run) const {
    return prepared ? static_cast<const float*>(prepared) : run.data<float>(ref);
  }
};

/// The micro-kernels for f32 activations and weights in f32, f16 or bf16.
MicroKernels float_microkernels(ElementType weights);

/// A GEMM that makes a part of a result. Offsets are in bytes.
struct GemmPart {
  GemmShape shape;
  int64_t b_offset = 0;
  int64_t out_offset = 0;
  int64_t residual_offset = 0;
};

/// What a step keeps to run GEMMs of any weight format: their plans, threads and working memory.
class GemmStep {
 public:
  /// The parts run side by side, so that they find their common rows in cache. None may be empty, and only a
  /// single one may need shared memory.
  GemmStep(Binding& op, const MicroKernels& kernels, std::span<GemmPart> parts);

  /// For Binding::step.
  double operations() const { return operations_; }
  void run(const Run& run, GemmData data) const;

 private:
  struct Part {
    GemmPlan plan;
    int64_t b_offset, out_offset, residual_offset;
  };

  std::vector<Part> parts_;
  double operations_ = 0;
  int threads_, preparing_threads_;
  int64_t tasks_ = 0, grain_, scratch_bytes_ = 0;
  Ref scratch_, shared_;
};

/// For floating-point weights.
void emit_gemm(Binding& op, std::span<GemmPart> parts, Ref a, Weights b, Ref out,
               const EpilogueOperands& epilogue);

void emit_gemm(Binding& op, const MicroKernels& kernels, std::span<GemmPart> parts, Ref a, Weights b, Ref out,
               const EpilogueOperands& epilogue);

/// The micro-kernels for an f32 B that is not packed: see streams_b. A slim build may lack this choice.
MicroKernels unpacked_microkernels(const GemmShape& shape, bool may_take_dots);

/// `Plan` is Winograd or WinogradLine.
template <class Plan>
void emit_winograd(Binding& op, const WinogradShape& shape, Ref input, Weights weights, Ref out,
                   const EpilogueOperands& epilogue);

void emit_depthwise(Binding& op, const DepthwiseShape& shape, Ref input, Weights weights, Ref out,
                    const EpilogueOperands& epilogue);

/// In place, on a dense operand. The activation is not a clamp.
void emit_activation(Binding& op, const UnaryOperation& activation, const Operand& values);

}  // namespace lissom
