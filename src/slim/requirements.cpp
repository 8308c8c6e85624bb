#include "slim/requirements.h"

#include <algorithm>

#include "base/check.h"
#include "slim/features.h"

namespace lissom::slim {
namespace {

void unite(TypesByPosition& types, const TypesByPosition& more) {
  for (const auto& [position, set] : more) types[position] = types[position] | set;
}

bool lists_nothing(const Requirements& requirements) {
  return requirements.operators.empty() && !requirements.all_operators && !requirements.allowed_types;
}

/// All the types that the operators may meet, if that is known.
std::optional<TypeSet> types_met(const Requirements& requirements) {
  if (requirements.allowed_types || requirements.all_operators) return requirements.allowed_types;
  TypeSet met;
  for (const auto& [name, use] : requirements.operators) {
    if (!use.typed) return std::nullopt;
    met = met | use.listed_types();
  }
  return met.contains(ElementType::undefined) ? std::nullopt : std::optional(met);
}

}  // namespace

void OperatorUse::add(const OperatorUse& other) {
  opsets.insert(other.opsets.begin(), other.opsets.end());
  typed &= other.typed;
  surveyed &= other.surveyed;
  unite(inputs, other.inputs);
  unite(outputs, other.outputs);
}

TypeSet OperatorUse::listed_types() const {
  TypeSet all;
  for (const TypesByPosition* types : {&inputs, &outputs}) {
    for (const auto& [position, set] : *types) all = all | set;
  }
  return all;
}

void Requirements::add(const Requirements& other) {
  if (lists_nothing(*this)) {
    allowed_types = other.allowed_types;
  } else if (allowed_types || other.allowed_types) {
    const std::optional<TypeSet> ours = types_met(*this), theirs = types_met(other);
    allowed_types = ours && theirs ? std::optional(*ours | *theirs) : std::nullopt;
  }
  for (const auto& [name, use] : other.operators) operators[name].add(use);
  all_operators |= other.all_operators;
  needs.insert(other.needs.begin(), other.needs.end());
  requested.insert(other.requested.begin(), other.requested.end());
}

void Requirements::request(std::string_view feature) {
  if (!find_feature(feature)) {
    std::string names;
    for (const Feature& known : all_features()) append_item(names, known.name);
    fail(ErrorCode::invalid_argument, "there is no feature '{}'; the features are: {}", feature, names);
  }
  requested.emplace(feature);
}

bool Requirements::surveyed() const {
  return !all_operators &&
         std::ranges::all_of(operators, [](const auto& entry) { return entry.second.surveyed; });
}

}  // namespace lissom::slim
