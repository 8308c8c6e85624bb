// GEMM of f32 activations by weights in f32, fp16 or bf16. Its micro-kernels take every GemmShape.
//
// They read A in place, through tables of row addresses, so a convolution unfolds nothing. fp16 and bf16
// weights stay narrow in their panels, and give the same bits as their values in f32 would.
#pragma once

#include <cstdint>

#include "kernels/gemm/float/microkernel.h"
#include "kernels/gemm/plan.h"

namespace lissom {

// For kernels that call the f32 inner loops themselves.

/// The floats that a packed matrix takes.
int64_t packed_size(Isa isa, int64_t rows, int64_t columns);
/// Packs an f32 matrix of `taps * depth` rows as consecutive panels (see F32GemmKernels::pack).
void pack_matrix(Isa isa, float* packed, const MatrixView& source, int64_t taps, int64_t depth,
                 int64_t columns);

namespace float_gemm {

/// For GemmShape::multiply_inside. B must be packed and finite.
void multiply_inside(const GemmBlock& block, const GemmPanel& panel);

}  // namespace float_gemm

/// For weights in f16 or bf16. A slim build may lack them.
MicroKernels narrow_microkernels(ElementType type);

}  // namespace lissom
