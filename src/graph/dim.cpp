#include "graph/dim.h"

#include <algorithm>
#include <atomic>

#include "base/arithmetic.h"
#include "base/check.h"

namespace lissom {
namespace {

/// The multiplicative inverse of an odd number modulo 2^64, by Newton's iteration.
uint64_t inverse(uint64_t odd) {
  uint64_t result = odd;  // right in its lowest 3 bits, and each round doubles that
  for (int round = 0; round < 5; ++round) result *= 2 - odd * result;
  return result;
}

}  // namespace

Dim Dim::unknown() {
  static std::atomic<size_t> counter{0};
  return {1, mix(0, counter.fetch_add(1, std::memory_order_relaxed)) | 1};
}

Dim Dim::opaque(char operation, Dim a, Dim b) {
  return {1, mix(mix(mix(mix(operation, a.factor_), a.symbol_), b.factor_), b.symbol_) | 1};
}

Dim operator+(Dim a, Dim b) {
  if (a == 0) return b;
  if (b == 0) return a;
  if (a.known() && b.known()) return checked_add(a.factor_, b.factor_);
  int64_t sum = 0;
  if (a.symbol_ == b.symbol_ && !__builtin_add_overflow(a.factor_, b.factor_, &sum)) return {sum, a.symbol_};
  return a.symbol_ < b.symbol_ ? Dim::opaque('+', a, b) : Dim::opaque('+', b, a);
}

Dim operator-(Dim a, Dim b) { return a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.known() && b.known()) return checked_multiply(a.factor_, b.factor_);
  int64_t factor = 0;
  if (__builtin_mul_overflow(a.factor_, b.factor_, &factor)) return Dim::opaque('*', a, b);
  return {factor, a.symbol_ * b.symbol_};
}

Dim operator/(Dim a, Dim b) {
  check(b != 0, "{} is divided by zero", a);
  if (b == -1) return a * -1;
  if (b.known() && (a.known() || a.factor_ % b.factor_ == 0)) return {a.factor_ / b.factor_, a.symbol_};
  return Dim::opaque('/', a, b);
}

Dim divide_exactly(Dim a, Dim b) {
  if (b.factor_ <= 0 || a.factor_ % b.factor_ != 0) return a / b;
  return {a.factor_ / b.factor_, a.symbol_ * inverse(b.symbol_)};
}

Dim min(Dim a, Dim b) {
  if (a.known() && b.known()) return std::min(a.factor_, b.factor_);
  return a == b ? a : Dim::opaque('<', a, b);
}

Dim max(Dim a, Dim b) {
  if (a.known() && b.known()) return std::max(a.factor_, b.factor_);
  return a == b ? a : Dim::opaque('>', a, b);
}

bool may_equal(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return may_equal(x, y); });
}

Dim merge(Dim a, Dim b, const char* what) {
  check(may_equal(a, b), "{} must be equal, but are {} and {}", what, a, b);
  return b.known() ? b : a;
}

Dims broadcast(std::span<const Dim> a, std::span<const Dim> b) {
  const bool a_longer = a.size() >= b.size();
  Dims result = a_longer ? a : b;
  const std::span<const Dim> shorter = a_longer ? b : a;
  Dim* aligned = result.end() - shorter.size();
  for (const Dim other : shorter) {
    Dim& dim = *aligned++;
    if (dim == other || other == 1) continue;
    if (dim == 1) {
      dim = other;
    } else if (dim.known() || other.known()) {
      check(may_equal(dim, other), "the shapes {} and {} do not broadcast", a, b);
      if (other.known()) dim = other;
    } else {
      dim = Dim::opaque('b', dim, other);
    }
  }
  return result;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

Dims unknown_dims(size_t rank) {
  Dims dims(rank);
  for (Dim& dim : dims) dim = Dim::unknown();
  return dims;
}

Dims to_dims(std::span<const int64_t> numbers) {
  Dims dims(numbers.size());
  std::ranges::copy(numbers, dims.begin());
  return dims;
}

std::optional<Shape> to_numbers(std::span<const Dim> dims) {
  Shape numbers(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!dims[i].known()) return std::nullopt;
    numbers[i] = dims[i].value();
  }
  return numbers;
}

void append_text(std::string& out, Dim dim) {
  dim.known() ? append_text(out, dim.value()) : out.push_back('?');
}

void append_text(std::string& out, std::span<const Dim> dims) {
  out += '[';
  for (size_t i = 0; i < dims.size(); ++i) {
    if (i) out += ',';
    append_text(out, dims[i]);
  }
  out += ']';
}

}  // namespace lissom
