// Det, by Gaussian elimination in f64.

#include <algorithm>
#include <cmath>

#include "ops/core/binding.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// Destroys the matrix.
double determinant(double* matrix, int64_t size, WorkMeter meter) {
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    meter.add((size - k) * (size - k));
    double* const row = matrix + k * size;
    double* pivot = row;
    for (double* other = row + size; other < matrix + size * size; other += size) {
      if (std::abs(other[k]) > std::abs(pivot[k]) || std::isnan(other[k])) pivot = other;
    }
    if (pivot != row) {
      std::swap_ranges(row + k, row + size, pivot + k);
      product = -product;
    }
    product *= row[k];
    if (row[k] == 0) continue;
    for (double* other = row + size; other < matrix + size * size; other += size) {
      const double factor = other[k] / row[k];
      for (int64_t j = k + 1; j < size; ++j) other[j] -= factor * row[j];
    }
  }
  return product;
}

void infer_det(Inference& op) {
  const Dims& x = op.dims(0);
  check(x.size() >= 2 && may_equal(x.back(), x[x.size() - 2]), "the shape {} does not hold square matrices",
        x);
  op.set_dims(0, x.slice(0, x.size() - 2));
}

void bind_det(Binding& op) {
  const Operand y = op.output_as(0, ElementType::f64);
  const int64_t count = y.size(), size = op.shape(0).back();
  const int threads = op.threads_for(
      static_cast<double>(op.strided_input(0).size()) * static_cast<double>(size + 8) / 4, count);
  op.step([=, x = op.input_as(0, ElementType::f64).ref, y = y.ref,
           scratch = op.temporary(ElementType::f64, {threads, size, size}).ref](Run& run) {
    run.parallel_for(threads, count, [&](int64_t i, int worker) {
      double* const matrix = run.data<double>(scratch) + worker * size * size;
      std::copy_n(run.data<double>(x) + i * size * size, size * size, matrix);
      run.data<double>(y)[i] = determinant(matrix, size, WorkMeter(run));
    });
  });
}

}  // namespace

extern const Operator op_Det = {
    .name = "Det",
    .versions = "11 22",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .infer = infer_det,
    .bind = bind_det,
};

}  // namespace lissom
