#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "kernels/elementwise/unary.h"
#include "ops/recurrent/cell.h"

namespace lissom {
namespace {

using Kind = GateFunction::Kind;

struct Definition {
  char name[16];
  Unary vector;  // identity if there is no kernel for it
  uint8_t parameters = 0;
  float alpha = 0;
  float beta = 0;
};

/// By Kind.
constexpr Definition definitions[] = {
    {"relu", Unary::clamp, 0, 0, HUGE_VALF},
    {"tanh", Unary::tanh},
    {"sigmoid", Unary::sigmoid},
    {"affine", Unary::affine, 2, 1, 0},
    {"leakyrelu", Unary::leaky_relu, 1, 0.01f},
    {"thresholdedrelu", Unary::identity, 1, 1},
    {"scaledtanh", Unary::identity, 2, 1, 1},
    {"hardsigmoid", Unary::hard_sigmoid, 2, 0.2f, 0.5f},
    {"elu", Unary::identity, 1, 1},
    {"softsign", Unary::identity},
    {"softplus", Unary::softplus},
};

/// Exporters spell the names in either case.
Kind kind_named(std::string_view name) {
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : +letter;
  };
  for (const Definition& definition : definitions) {
    if (std::ranges::equal(name, std::string_view(definition.name), {}, lower))
      return static_cast<Kind>(&definition - definitions);
  }
  fail(ErrorCode::invalid_argument, "there is no activation '{}'", name);
}

double value_at(const GateFunction& function, double x) {
  const double alpha = function.alpha, beta = function.beta;
  switch (function.kind) {
    case Kind::relu: return x < 0 ? 0 : x;
    case Kind::tanh: return std::tanh(x);
    case Kind::sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::affine: return alpha * x + beta;
    case Kind::leaky_relu: return x < 0 ? alpha * x : x;
    case Kind::thresholded_relu: return x < alpha ? 0 : x;
    case Kind::scaled_tanh: return alpha * std::tanh(beta * x);
    case Kind::hard_sigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::softsign: return x / (1 + std::abs(x));
    case Kind::softplus: break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace

void GateFunction::apply(float* values, int64_t count) const {
  const Unary vector = definitions[static_cast<size_t>(kind)].vector;
  if (vector != Unary::identity)
    return kernels<UnaryKernels>().apply({vector, alpha, beta}, values, count, values, count, 1, count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(value_at(*this, values[i]));
}

void GateFunction::apply(double* values, int64_t count) const {
  for (int64_t i = 0; i < count; ++i) values[i] = value_at(*this, values[i]);
}

int function_count(Cell cell) { return cell == Cell::plain ? 1 : static_cast<int>(cell) - 1; }

std::vector<GateFunction> gate_functions(const Node& node, Cell cell, int64_t directions) {
  const std::span<const std::string> names = node.texts("activations");
  const size_t each = function_count(cell), count = each * directions;
  // RNN's schema has two names as its default, whatever the direction.
  check(names.empty() || names.size() == count || (cell == Cell::plain && names.size() == 2),
        "there must be {} activations, not {}", count, names.size());
  std::span<const float> alphas = node.reals("activation_alpha"), betas = node.reals("activation_beta");
  const auto take = [](std::span<const float>& values, float& parameter) {
    if (values.empty()) return;
    parameter = values[0];
    values = values.subspan(1);
  };
  std::vector<GateFunction> functions(count);
  for (size_t i = 0; i < count; ++i) {
    const Kind usual = cell != Cell::plain && i % each == 0 ? Kind::sigmoid : Kind::tanh;
    const Kind kind = names.empty() ? usual : kind_named(names[i]);
    const Definition& definition = definitions[static_cast<size_t>(kind)];
    functions[i] = {kind, definition.alpha, definition.beta};
    if (definition.parameters > 0) take(alphas, functions[i].alpha);
    if (definition.parameters > 1) take(betas, functions[i].beta);
  }
  return functions;
}

}  // namespace lissom
