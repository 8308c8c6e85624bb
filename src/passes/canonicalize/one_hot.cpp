// An embedding spelt as a one-hot encoding times a matrix, as JAX and TensorFlow export it.
#include <algorithm>
#include <cmath>

#include "base/types/convert.h"
#include "passes/canonicalize/rewrites.h"

namespace lissom {
namespace {

Declined pick_rows(const Match& match, Rewriter& graph) {
  const Edge *range = match["range"], *matrix = match["matrix"];
  if (!range->constant || !matrix->constant) return "the classes or the matrix are not constant";
  if (match.root().outputs[0]->inferred.type != ElementType::f32 || least_rank(matrix) != 2)
    return "it is no matrix of floats";
  if (range->inferred.type != ElementType::i32 && range->inferred.type != ElementType::i64)
    return "the classes are not integers";
  const Tensor numbers = converted(range->constant->tensor, ElementType::i64);
  const int64_t rows = matrix->constant->tensor.shape()[0];
  bool counts = numbers.rank() >= 1 && numbers.rank() <= least_rank(match["x"]) && numbers.size() == rows &&
                numbers.shape().back() == rows;
  for (int64_t i = 0; counts && i < rows; ++i) counts = numbers.values<int64_t>()[i] == i;
  if (!counts) return "the classes do not count the matrix's rows";
  const Tensor weights = converted(matrix->constant->tensor, ElementType::f32);
  if (!std::ranges::all_of(weights.values<float>(), [](float weight) { return std::isfinite(weight); }))
    return "zero times a weight is not zero";
  return graph.fuse(match, "lissom::ClassRows", {match["x"], match["matrix"]});
}

constexpr Rewrite one_hot_rules[] = {
    {"one-hot MatMul", "MatMul(Cast(Equal(x, range)), matrix)", pick_rows, "lissom::ClassRows"},
};

}  // namespace

std::span<const Rewrite> one_hot_rewrites() { return one_hot_rules; }

}  // namespace lissom
