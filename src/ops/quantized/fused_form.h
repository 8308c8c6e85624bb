// What the four fused 8-bit GEMMs share: their inputs, their attributes, and how they are bound.
//
// FusedMatMulInteger and FusedConvInteger give f32. QuantizedMatMul and QuantizedConv give quantised values,
// and take a Requantization in their attributes. Int8Epilogue says what all of them compute.
#pragma once

#include "ops/quantized/steps.h"

namespace lissom {

namespace fused_input {
enum : size_t { a, b, a_scale, b_scale, a_zero_point, b_zero_point, bias, residual };
}

inline constexpr const char* fused_integer_inputs =
    "A:T1 B:T2 a_scale:float? b_scale:float a_zero_point:T1? b_zero_point:T2? bias:TB? residual:TR?";
inline constexpr const char* fused_real_types = "T1=int8|uint8 T2=int8|uint8 TB=float|int32 TR=float T=float";
inline constexpr const char* fused_requantizing_types =
    "T1=int8|uint8 T2=int8|uint8 TB=float|int32 TR=int8|uint8 T=int8|uint8";

#define FUSED_REAL_ATTRIBUTES "activation:int=0 alpha:float=0 beta:float=0"
#define REQUANTIZATION_ATTRIBUTES "to:int product:floats residual:floats? sum:floats? table:string?"

/// Ends the shape rule, once the result's shape is set. Guards that A's scale and the residual fit it.
void guard_fused_integers(Inference& op);

/// With each input as it is.
IntegerTerms real_result_terms(Binding& op);
IntegerTerms requantizing_terms(Binding& op);

/// Brings the residual, if any, into rows like those of `out`, or into one row for all. `out` is dense with
/// its axes in `order`, of which the last is the columns'. Returns the stride of the rows.
int64_t arrange_residual(Binding& op, Operand& residual, const Operand& out,
                         std::span<const int64_t> order = {});

}  // namespace lissom
