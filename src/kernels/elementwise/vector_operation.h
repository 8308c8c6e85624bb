// The f32 operations that have vector kernels: the vocabulary of element-wise programs and epilogues.
#pragma once

#include <cstdint>

namespace lissom {

/// Functions of x, with up to two parameters. NaN goes in, NaN comes out.
enum class Unary : uint8_t {
  identity,
  affine,        // alpha * x + beta
  clamp,         // min(max(x, alpha), beta)
  leaky_relu,    // x < 0 ? alpha * x : x
  hard_sigmoid,  // clamp(alpha * x + beta, 0, 1)
  hard_swish,    // x * hard_sigmoid(x)
  swish,         // x * sigmoid(alpha * x)
  gelu,
  gelu_tanh,
  sigmoid,
  softplus,
  tanh,
  erf,
  exp,
  log,
  sin,
  cos,
  sqrt,
  reciprocal,
  square,
  abs,
  neg,
  floor,
  ceil,
  round,  // ties to even
};

enum class Binary : uint8_t { none, add, sub, mul, div, min, max, prelu };

struct UnaryOperation {
  Unary function = Unary::identity;
  float alpha = 0;
  float beta = 0;
};

/// A node as one operation: `binary` of its two inputs, or if that is `none`, `unary` of its first.
struct VectorOperation {
  Binary binary = Binary::none;
  UnaryOperation unary;
};

}  // namespace lissom
