// Det and Inverse, by Gaussian elimination in f64.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/core/binding.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// row -= factor * other
void subtract_row(double* row, const double* other, double factor, int64_t count) {
  using Pair = double __attribute__((vector_size(16)));
  int64_t j = 0;
  for (; j + 2 <= count; j += 2) {
    Pair a, b;
    std::memcpy(&a, row + j, sizeof a);
    std::memcpy(&b, other + j, sizeof b);
    a -= factor * b;
    std::memcpy(row + j, &a, sizeof a);
  }
  if (j < count) row[j] -= factor * other[j];
}

/// Makes the first `size` columns of as many rows upper triangular, and returns their determinant. What
/// lies below the diagonal is left undefined.
double eliminate(double* matrix, int64_t size, int64_t width, WorkMeter meter) {
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    meter.add((size - k) * (width - k));
    double* const row = matrix + k * width;
    double* pivot = row;
    for (double* other = row + width; other < matrix + size * width; other += width) {
      if (std::abs(other[k]) > std::abs(pivot[k]) || std::isnan(other[k])) pivot = other;
    }
    if (pivot != row) {
      std::swap_ranges(row + k, row + width, pivot + k);
      product = -product;
    }
    product *= row[k];
    if (row[k] == 0) continue;
    for (double* other = row + width; other < matrix + size * width; other += width)
      subtract_row(other + k + 1, row + k + 1, other[k] / row[k], width - k - 1);
  }
  return product;
}

/// `joined` has room for the matrix beside the identity. A singular matrix gives infinities and NaN.
void invert(double* inverse, const double* matrix, double* joined, int64_t size, WorkMeter meter) {
  const int64_t width = 2 * size;
  for (int64_t i = 0; i < size; ++i) {
    double* const identity = std::copy_n(matrix + i * size, size, joined + i * width);
    std::fill_n(identity, size, 0);
    identity[i] = 1;
  }
  eliminate(joined, size, width, meter);
  for (int64_t i = size; i-- > 0;) {
    meter.add((size - i) * size);
    double* const row = joined + i * width;
    for (int64_t k = i + 1; k < size; ++k) subtract_row(row + size, inverse + k * size, row[k], size);
    for (int64_t j = 0; j < size; ++j) inverse[i * size + j] = row[size + j] / row[i];
  }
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
      run.data<double>(y)[i] = eliminate(matrix, size, size, WorkMeter(run));
    });
  });
}

void infer_inverse(Inference& op) {
  infer_det(op);
  same_shape(op);
}

void bind_inverse(Binding& op) {
  const Operand y = op.output_as(0, ElementType::f64);
  const int64_t size = y.shape.back(), area = size * size, count = y.size() / area;
  const int threads = op.threads_for(static_cast<double>(y.size()) * static_cast<double>(size + 8), count);
  op.step([=, x = op.input_as(0, ElementType::f64).ref, y = y.ref,
           scratch = op.temporary(ElementType::f64, {threads, 2, area}).ref](Run& run) {
    run.parallel_for(threads, count, [&](int64_t i, int worker) {
      invert(run.data<double>(y) + i * area, run.data<double>(x) + i * area,
             run.data<double>(scratch) + 2 * area * worker, size, WorkMeter(run));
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

extern const Operator op_ms_Inverse = {
    .name = "Inverse",
    .domain = microsoft_domain,
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .infer = infer_inverse,
    .bind = bind_inverse,
};

}  // namespace lissom
