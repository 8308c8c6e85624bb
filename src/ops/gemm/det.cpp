// Det and Inverse, by Gaussian elimination in f64.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/gemm/in_place/microkernel.h"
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

/// So many columns are eliminated before the rest of the matrix is updated, by one product.
constexpr int64_t elimination_block = 16;

/// A matrix under elimination, whose first `size` columns are square.
class Elimination {
 public:
  /// The distance between rows, at which those of a column do not compete for one set of the cache.
  static int64_t stride_for(int64_t width) { return width < 64 ? width : (width / 8 | 1) * 8 + 16; }

  Elimination(const Run& run, double* start, int64_t size, int64_t width)
      : meter_(run), start_(start), size_(size), width_(width), stride_(stride_for(width)) {}

  double* row(int64_t i) const { return start_ + i * stride_; }

  /// Makes the square upper triangular, and returns its determinant. Below the diagonal it leaves the
  /// negated multipliers.
  double triangulate() {
    double product = 1;
    for (int64_t first = 0; first < size_; first += elimination_block) {
      const int64_t end = std::min(first + elimination_block, size_);
      const int64_t reach = size_ <= elimination_block ? width_ : end;
      for (int64_t k = first; k < end; ++k) product *= eliminate_column(k, first, reach);
      if (reach == width_) continue;
      for (int64_t i = first + 1; i < end; ++i) add_rows(i, i + 1, first, i, reach);
      add_rows(end, size_, first, end, reach);
    }
    return product;
  }

  /// After `triangulate`, solves for the columns beside the square. It leaves them negated.
  void substitute(double* solution) {
    const int64_t count = width_ - size_;
    for (int64_t end = size_; end > 0; end -= elimination_block) {
      const int64_t first = std::max<int64_t>(end - elimination_block, 0);
      for (int64_t i = end; i-- > first;) {
        if (i + 1 < end) add_rows(i, i + 1, i + 1, end, size_);
        double* const sums = row(i) + size_;
        const double pivot = row(i)[i];
        for (int64_t j = 0; j < count; ++j) sums[j] = -(solution[i * count + j] = sums[j] / pivot);
      }
      add_rows(0, first, first, end, size_);
    }
  }

 private:
  /// Updates the columns before `reach`, and returns its factor of the determinant.
  double eliminate_column(int64_t k, int64_t first, int64_t reach) {
    meter_.add((size_ - k) * (reach - k));
    double *const top = row(k), *pivot = top;
    const double* const bottom = row(size_);
    double largest = std::abs(top[k]);
    for (double* other = top + stride_; other < bottom; other += stride_) {
      if (std::abs(other[k]) > largest || std::isnan(other[k])) pivot = other, largest = std::abs(other[k]);
    }
    if (pivot != top) std::swap_ranges(top + first, top + width_, pivot + first);
    const double value = top[k];
    for (double* other = top + stride_; value != 0 && other < bottom; other += stride_) {
      const double factor = other[k] / value;
      other[k] = -factor;
      subtract_row(other + k + 1, top + k + 1, factor, reach - k - 1);
    }
    return pivot == top ? value : -value;
  }

  /// Adds the rows from `first` to `last` to those from `begin` to `end`, from a column on. The factors lie
  /// in the latter, in the columns of the former's numbers.
  void add_rows(int64_t begin, int64_t end, int64_t first, int64_t last, int64_t column) {
    for (int64_t i = begin; i < end; i += 4) {
      meter_.add((last - first) * (width_ - column));
      loops_.accumulate({std::min<int64_t>(end - i, 4), last - first, width_ - column, row(i) + first,
                         stride_, row(first) + column, stride_, row(i) + column, stride_});
    }
  }

  const InPlaceLoops<double>& loops_ = kernels<InPlaceLoops<double>>();
  WorkMeter meter_;
  double* start_;
  int64_t size_, width_, stride_;
};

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
  const Operand scratch = op.temporary(ElementType::f64, {threads, size, Elimination::stride_for(size)});
  op.step([=, x = op.input_as(0, ElementType::f64).ref, y = y.ref, room = scratch.size() / threads,
           scratch = scratch.ref](Run& run) {
    run.parallel_for(threads, count, [&](int64_t i, int worker) {
      Elimination matrix(run, run.data<double>(scratch) + worker * room, size, size);
      for (int64_t j = 0; j < size; ++j)
        std::copy_n(run.data<double>(x) + (i * size + j) * size, size, matrix.row(j));
      run.data<double>(y)[i] = matrix.triangulate();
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
  const Operand scratch = op.temporary(ElementType::f64, {threads, size, Elimination::stride_for(2 * size)});
  op.step([=, x = op.input_as(0, ElementType::f64).ref, y = y.ref, room = scratch.size() / threads,
           scratch = scratch.ref](Run& run) {
    run.parallel_for(threads, count, [&](int64_t i, int worker) {
      // The matrix beside the identity. A singular one gives infinities and NaN.
      Elimination joined(run, run.data<double>(scratch) + worker * room, size, 2 * size);
      for (int64_t j = 0; j < size; ++j) {
        double* const identity = std::copy_n(run.data<double>(x) + i * area + j * size, size, joined.row(j));
        std::memset(identity, 0, size * sizeof(double));
        identity[j] = 1;
      }
      joined.triangulate();
      joined.substitute(run.data<double>(y) + i * area);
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
