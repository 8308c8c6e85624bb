// Dimensions as shape rules see them: numbers at bind, and numbers or symbols at load.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "lissom/tensor.h"

namespace lissom {

/// A number, or a multiple of a symbol that stands for an expression of unknown sizes.
///
/// A symbol is a hash of its expression, so equal expressions compare equal without a table.
/// The hash of a product is the product of the hashes, which lets Reshape cancel factors.
/// Arithmetic on numbers throws when it overflows.
class Dim {
 public:
  constexpr Dim(int64_t number = 0) : factor_(number) {}

  /// A size that equals no other.
  static Dim unknown();

  bool known() const { return symbol_ == 1; }
  /// The number, for a known dimension.
  int64_t value() const { return factor_; }

  /// Whether they are equal whatever the inputs. "Not equal" proves nothing: see may_equal.
  bool operator==(const Dim&) const = default;

  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  /// Rounds toward zero, and throws on a zero divisor.
  friend Dim operator/(Dim a, Dim b);
  /// a / b, where the caller's rule makes any remainder an error.
  friend Dim divide_exactly(Dim a, Dim b);
  friend Dim min(Dim a, Dim b);
  friend Dim max(Dim a, Dim b);
  friend SmallVector<Dim, 4> broadcast(std::span<const Dim> a, std::span<const Dim> b);

 private:
  constexpr Dim(int64_t factor, uint64_t symbol) : factor_(factor), symbol_(factor == 0 ? 1 : symbol) {}
  static Dim opaque(char operation, Dim a, Dim b);

  int64_t factor_;
  uint64_t symbol_ = 1;  // always odd, and so invertible
};

using Dims = SmallVector<Dim, 4>;

// What shape rules check: each is false only if the numbers are known and say otherwise.
inline bool may_equal(Dim a, Dim b) { return !a.known() || !b.known() || a == b; }
inline bool may_be_at_most(Dim a, Dim b) { return !a.known() || !b.known() || a.value() <= b.value(); }
bool may_equal(std::span<const Dim> a, std::span<const Dim> b);

/// The better known of two dimensions that must be equal. Throws, naming `what`, if they cannot be.
Dim merge(Dim a, Dim b, const char* what);

/// The shape to which numpy would broadcast both. Throws if there can be none.
Dims broadcast(std::span<const Dim> a, std::span<const Dim> b);

Dim product(std::span<const Dim> dims);
Dims unknown_dims(size_t rank);
Dims to_dims(std::span<const int64_t> numbers);
/// The numbers, if all are known.
std::optional<Shape> to_numbers(std::span<const Dim> dims);

void append_text(std::string& out, Dim dim);
void append_text(std::string& out, std::span<const Dim> dims);

}  // namespace lissom
