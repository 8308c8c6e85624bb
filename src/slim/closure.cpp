#include "slim/closure.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "ops/core/registry.h"
#include "ops/core/schema.h"
#include "slim/features.h"

namespace lissom::slim {
namespace {

bool overlap(TypeSet a, TypeSet b) {
  for (int number = 1; number < element_type_count; ++number) {
    const ElementType type = element_type_from(number);
    if (a.contains(type) && b.contains(type)) return true;
  }
  return false;
}

/// Whether one of the types is listed, or the first input or output is open. ONNX Runtime annotates little
/// more than those two, and leaves out an output whose type is that of the input.
bool may_meet(const Operator& op, const OperatorUse& use, TypeSet wanted) {
  if (!use.typed) return true;
  if (overlap(use.listed_types(), wanted)) return true;
  const TypeSet input = use.inputs.at(0), output = use.outputs.at(0);
  const Schema& schema = schema_of(op, newest_opset);
  if (schema.inputs.empty()) return output.contains(ElementType::undefined);
  return input.contains(ElementType::undefined) ||
         (output.contains(ElementType::undefined) &&
          schema.input(0).constraint != schema.output(0).constraint);
}

class Selector {
 public:
  explicit Selector(const Requirements& requirements) : requirements_(requirements) {}

  Selection compute() {
    add_required();
    for (const std::string& name : requirements_.requested) add(*find_feature(name));
    for (const std::string& name : requirements_.needs) {
      const Feature* feature = find_feature(name);
      feature ? add(*feature) : add_made(name, true);
    }
    for (size_t known = SIZE_MAX; std::exchange(known, progress()) != progress();) extend();

    Selection selection{.features = features_};
    for (const auto& [op, reasons] : held_) selection.operators.insert(qualified_name(op->domain, op->name));
    return selection;
  }

 private:
  /// Why the build holds an operator.
  struct Reasons {
    const OperatorUse* use = nullptr;  // a model has it
    bool made = false;                 // Lissom makes nodes of it, whose types nobody has listed
    bool in_graph = false;             // rewrites may meet it, as they do not one that is only called
  };

  size_t progress() const {
    size_t count = features_.size();
    for (const auto& [op, reasons] : held_) count += 1 + reasons.made + reasons.in_graph;
    return count;
  }

  void add_required() {
    std::string unknown;
    const bool allows_custom = requirements_.requested.contains("custom-operators");
    for (const auto& [name, use] : requirements_.operators) {
      const Operator* op = name.domain == internal_domain ? nullptr : find_operator(name.domain, name.name);
      if (op) {
        held_[op] = {.use = &use, .in_graph = true};
      } else if (!allows_custom || name.domain.empty()) {
        append_item(unknown, qualified_name(name.domain, name.name));
      }
    }
    if (!unknown.empty()) fail(ErrorCode::not_implemented, "Lissom has no such operators: {}", unknown);
    if (!requirements_.all_operators) return;
    static const OperatorUse any_use{.typed = false};
    for (const Operator* op : all_operators()) held_[op] = {.use = &any_use, .in_graph = true};
  }

  void add_made(std::string_view name, bool in_graph) {
    const Operator* op = find_operator(name);
    if (!op) fail(ErrorCode::fail, "a definition names the operator {}, which does not exist", name);
    held_[op].made = true;
    held_[op].in_graph |= in_graph;
  }

  void add(const Feature& feature) {
    features_.emplace(feature.name);
    add_emitted(feature.emits);
  }

  /// From a list like Rewrite::emits. Returns whether any of it applies.
  bool add_emitted(std::string_view emits) {
    bool added = false;
    while (!emits.empty()) {
      std::string_view condition = take_until(emits, ' ');
      const std::string_view name = take_until(condition, '@');
      if (!condition.empty() && !graph_has_one_of(condition)) continue;
      add_made(name, true);
      added = true;
    }
    return added;
  }

  void extend() {
    for (const auto& [op, reasons] : held_) {
      for (std::string_view rest = op->calls; !rest.empty();) add_made(take_until(rest, ' '), false);
      if (op->as_vector_operation) add_made("lissom::Elementwise", false);
    }
    for (const Feature& feature : all_features()) {
      if (feature.need == Need::by_types && types_need(feature)) add(feature);
      const bool open = !requirements_.surveyed() || requirements_.requested.contains(feature.name);
      if (feature.need != Need::at_load || !open) continue;
      if (feature.rewrites) {
        add_rewrites(feature);
      } else if (!*feature.operators || holds_one_of(feature.operators)) {
        add(feature);
      }
    }
  }

  bool holds_one_of(std::string_view names) const {
    return std::ranges::any_of(held_, [&](const auto& entry) { return has_word(names, entry.first->name); });
  }

  bool graph_has_one_of(std::string_view alternatives) const {
    return std::ranges::any_of(held_, [&](const auto& entry) {
      return entry.second.in_graph && has_word(alternatives, entry.first->name, '|');
    });
  }

  bool types_need(const Feature& feature) const {
    const bool allowed = !requirements_.allowed_types || overlap(*requirements_.allowed_types, feature.types);
    return std::ranges::any_of(held_, [&](const auto& entry) {
      const auto& [op, reasons] = entry;
      if (*feature.operators && (*op->domain || !has_word(feature.operators, op->name))) return false;
      if (*feature.operators && reasons.made) return true;
      return allowed && reasons.use && may_meet(*op, *reasons.use, feature.types);
    });
  }

  void add_rewrites(const Feature& family) {
    const auto present = [&](std::string_view alternatives) { return graph_has_one_of(alternatives); };
    for (const Rewrite& rewrite : family.rewrites()) {
      const std::vector<Formula> formulas = Formula::parse(rewrite.formula);
      if (std::ranges::none_of(formulas, [&](const Formula& formula) { return formula.may_match(present); }))
        continue;
      if (!*rewrite.emits || add_emitted(rewrite.emits)) add(family);
    }
  }

  const Requirements& requirements_;
  std::map<const Operator*, Reasons> held_;
  Names features_;
};

}  // namespace

Selection select(const Requirements& requirements) { return Selector(requirements).compute(); }

}  // namespace lissom::slim
