// Element-wise programs. An operator writes a formula over Terms while it binds, and gets one step:
//
//   Program program(binding);
//   const Term x = program.input(0);
//   program.write_output(0, x / (apply(Unary::abs, x) + 1));
//
// formula.h has the operations on Terms.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "ops/elementwise/block_loop.h"

namespace lissom {

class Program;

/// A tensor in a formula. Terms broadcast against each other.
struct Term {
  Program* program = nullptr;
  uint32_t index = 0;

  ElementType type() const;
};

/// The type in which any arithmetic on a type can be done: f32, f64, i64 or u64.
ElementType lane_type(ElementType type);

/// Rough times per element, from which the thread count follows.
namespace cost {
inline constexpr float vector = 0.04f;
inline constexpr float vector_function = 0.2f;
inline constexpr float scalar = 0.6f;
inline constexpr float scalar_function = 8;
}  // namespace cost

class Program {
 public:
  explicit Program(Binding& binding);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// An input of the node, in its lane type.
  Term input(size_t i);
  /// The same, but an integer keeps its type: for arithmetic that may wrap around in it.
  Term narrow_input(size_t i);
  /// An input of the node, in its own type.
  Term raw_input(size_t i);
  /// In its own type.
  Term read(const Operand& operand);
  Term constant(double value, ElementType type);

  /// Adds an instruction whose result has `type`.
  Term emit(BlockFunction function, ElementType type, std::initializer_list<Term> arguments,
            float nanoseconds, BlockSettings settings = {});
  /// As Cast does.
  Term convert(Term term, ElementType type, ConvertOptions options = {});

  /// The value of a constant, or of a known floating-point input with one element.
  std::optional<double> value_of(Term term) const;
  /// For a result that was computed from `value_of(known)`: the same, with at least that term's rank.
  Term with_rank_of(Term known, Term result);

  // Each of these emits a step that computes what the term needs, and nothing else.

  /// A tensor of the shape to which the term's operands broadcast.
  Operand evaluate(Term term);
  /// Converts to the output's type. The output may take an input's memory, so emit no step after it.
  void write_output(size_t i, Term term);

 private:
  friend struct Term;

  /// An instruction on earlier entries, or else an operand or a constant.
  struct Entry {
    BlockFunction function = nullptr;
    BlockSettings settings;  // `to` is the entry's type
    uint32_t arguments[3] = {};
    uint32_t argument_count = 0;
    float nanoseconds = 0;
    int32_t operand = -1;
    uint32_t rank = 0;
    std::optional<double> value;
  };
  using Entries = SmallVector<Entry, 6>;
  using Counts = SmallVector<uint32_t, 16>;

  Term add(const Entry& entry);
  Operand operand_of(const Entry& leaf);
  static Counts count_uses(const Entries& entries);
  static void fuse_multiply_adds(Entries& entries, Counts& uses);
  BlockCode compile(Term term, std::vector<Operand>& sources);

  Binding& binding_;
  Entries entries_;
  std::vector<Operand> operands_;
};

/// The shape to which two shapes broadcast. Throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace lissom
