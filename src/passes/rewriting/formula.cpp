#include "passes/rewriting/formula.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/operator.h"

namespace lissom {
namespace {

/// Formulas name operators of the default domain and internal ones, whose names are all different, and the
/// few others that ask for it.
bool is_one_of(const Node* node, std::string_view operators) {
  if (!node || !has_word(operators, node->type, '|')) return false;
  return node->domain.empty() || node->domain == internal_domain || node->op->traits.named_in_formulas;
}

/// Round numbers must be exact, and others right to the digits of a float.
bool has_value(const Edge* edge, double number) {
  const std::optional<double> value = scalar_value(edge);
  const bool round = number * 4 == std::round(number * 4);
  return value && std::abs(*value - number) <= (round ? 0 : 1e-6 * std::abs(number));
}

}  // namespace

std::optional<double> scalar_value(const Edge* edge) {
  if (!edge || !edge->constant) return std::nullopt;
  const Tensor& tensor = edge->constant->tensor;
  if (tensor.size() != 1 || !(types::numbers | TypeSet{ElementType::boolean}).contains(tensor.type()))
    return std::nullopt;
  double value = 0;
  convert(&value, ElementType::f64, tensor.data(), tensor.type(), 1);
  return value;
}

bool Formula::may_start_at(std::string_view type) const {
  return has_word(terms_.back().operators, type, '|');
}

bool Formula::may_match(FunctionRef<bool(std::string_view)> present) const {
  return std::ranges::all_of(
      terms_, [&](const Term& term) { return term.operators.empty() || present(term.operators); });
}

bool Formula::match(Node& root, FunctionRef<bool(const Match&)> accept) const {
  if (root.outputs.empty() || !root.outputs[0]) return false;
  const Match::Goal whole{static_cast<uint8_t>(terms_.size() - 1), 0, root.outputs[0], nullptr};
  return Match(*this, accept).solve(&whole);
}

Edge* Match::operator[](std::string_view name) const {
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (terms_[i].name == name && edges_[i]) return edges_[i];
  }
  return nullptr;
}

/// Meets the list of goals by backtracking, and leaves the match as it was if that fails.
bool Match::solve(const Goal* goal) {
  if (!goal) return numbers_keep_rank() && accept_(*this);
  const Formula::Term& term = terms_[goal->term];
  if (!goal->edge) return false;
  if (goal->among) return solve_term(term, *goal);

  const Edge* named = term.name.empty() ? nullptr : (*this)[term.name];
  if (named && named != goal->edge) return false;
  edges_[goal->term] = goal->edge;
  if (solve_term(term, *goal)) return true;
  edges_[goal->term] = nullptr;
  return false;
}

bool Match::solve_term(const Formula::Term& term, const Goal& goal) {
  if (term.operators.empty())
    return (!term.is_number || has_value(goal.edge, term.number)) && solve(goal.next);
  Node* node = goal.edge->producer;
  if (!is_one_of(node, term.operators) || node->outputs[0] != goal.edge) return false;

  const size_t earlier_nodes = nodes_.size();
  if (std::ranges::find(nodes_, node) == nodes_.end()) nodes_.push_back(node);
  const size_t count = term.operands.size();
  if (term.operators == "Add" || term.operators == "Mul") {
    if (solve_grouping(term, goal, *node)) return true;
  } else if (term.more_inputs ? node->inputs.size() >= count : node->inputs.size() == count) {
    if (solve_inputs(term, *node, count, goal.next)) return true;
  }
  nodes_.resize(earlier_nodes);
  return false;
}

/// Puts the goals for the first `count` inputs before `next`.
bool Match::solve_inputs(const Formula::Term& term, const Node& node, size_t count, const Goal* next) {
  if (count == 0) return solve(next);
  const Goal last{term.operands[count - 1], 0, node.inputs[count - 1], next};
  return solve_inputs(term, node, count - 1, &last);
}

/// Tries each way to share out the addends or factors between the node's two inputs.
bool Match::solve_grouping(const Formula::Term& term, const Goal& goal, const Node& node) {
  const auto goal_for = [&](unsigned subset, Edge* edge, const Goal* next) -> Goal {
    if (std::has_single_bit(subset)) return {term.operands[std::countr_zero(subset)], 0, edge, next};
    return {goal.term, static_cast<uint8_t>(subset), edge, next};
  };
  const unsigned all = goal.among ? goal.among : (1U << term.operands.size()) - 1;
  for (unsigned left = 1; left < all; ++left) {
    if (left & ~all) continue;
    const Goal second = goal_for(all & ~left, node.inputs[1], goal.next);
    const Goal first = goal_for(left, node.inputs[0], &second);
    if (solve(&first)) return true;
  }
  return false;
}

/// A number of shape [1,1,1] would raise the rank of a result that its replacement leaves alone.
bool Match::numbers_keep_rank() const {
  size_t number_rank = 0;
  size_t variable_rank = 0;
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (!edges_[i] || !edges_[i]->inferred.dims || !terms_[i].operators.empty()) continue;
    size_t& rank = terms_[i].is_number ? number_rank : variable_rank;
    if (terms_[i].is_number || terms_[i].name == "x") rank = std::max(rank, edges_[i]->inferred.dims->size());
  }
  return number_rank <= variable_rank;
}

}  // namespace lissom
