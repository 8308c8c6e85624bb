// The pattern language in which rewrites are written.
//
//   x * Sigmoid(x)                a lower-case name matches any edge, and the same one each time
//   Erf(x / 1.4142135) + 1        + - * / are Add, Sub, Mul and Div, and a number is a constant with that
//                                 one element; sums and products match in any order and grouping
//   d:(x - mean:ReduceMean(x))    "name:" also names the edge that its term matches
//   Conv|ConvTranspose(x, ...)    either operator, with any further inputs
//   MatMul(q, k)[ + mask]         with or without what is in brackets, tried in that order
//
// A number matches a constant of rank above 0 only if `x` is known to have at least that rank.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function.h"
#include "graph/node.h"

namespace lissom {

class Match;

class Formula {
 public:
  /// One formula for each choice of the text's optional parts.
  static std::vector<Formula> parse(const std::string& text);

  /// Calls `accept` for each way in which the formula matches the node's first output, until it returns true.
  bool match(Node& root, FunctionRef<bool(const Match&)> accept) const;

  /// Whether a match could start at a node of this operator.
  bool may_start_at(std::string_view type) const;

  /// Whether it could match in a graph that has operators of each such set as "Conv|ConvTranspose".
  bool may_match(FunctionRef<bool(std::string_view alternatives)> present) const;

 private:
  friend class FormulaParser;
  friend class Match;

  struct Term {
    std::string_view name;       // empty if it has none
    std::string_view operators;  // "Conv|ConvTranspose"; empty for a name or a number
    bool is_number = false;
    bool more_inputs = false;
    double number = 0;
    SmallVector<uint8_t, 6> operands;  // other terms; of a sum or product, all its addends or factors
  };

  std::unique_ptr<std::string> text_;  // that the terms refer to
  std::vector<Term> terms_;            // the last is the whole
};

/// One way in which a formula matches.
class Match {
 public:
  /// The edge with this name in the formula, or null if there is none.
  Edge* operator[](std::string_view name) const;
  /// The node that computes it.
  Node& node(std::string_view name) const { return *(*this)[name]->producer; }
  Node& root() const { return *nodes_[0]; }
  /// The matched nodes, each once, with the root first.
  std::span<Node* const> nodes() const { return nodes_; }

 private:
  friend class Formula;

  /// The operands of `term` that are in the set `among`, if any, or else the term, must match `edge`.
  struct Goal {
    uint8_t term;
    uint8_t among;
    Edge* edge;
    const Goal* next;
  };

  Match(const Formula& formula, FunctionRef<bool(const Match&)> accept)
      : terms_(formula.terms_), edges_(terms_.size(), nullptr), accept_(accept) {}

  bool solve(const Goal* goal);
  bool solve_term(const Formula::Term& term, const Goal& goal);
  bool solve_inputs(const Formula::Term& term, const Node& node, size_t count, const Goal* next);
  bool solve_grouping(const Formula::Term& term, const Goal& goal, const Node& node);
  bool numbers_keep_rank() const;

  const std::vector<Formula::Term>& terms_;
  SmallVector<Edge*, 24> edges_;  // by term
  SmallVector<Node*, 16> nodes_;
  FunctionRef<bool(const Match&)> accept_;
};

/// The element of a numeric constant that has exactly one.
std::optional<double> scalar_value(const Edge* edge);

}  // namespace lissom
