// What some models need of a build: the content of a required_operators.config.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/features.h"
#include "base/types/element_traits.h"

namespace lissom::slim {

struct OperatorName {
  std::string domain;  // empty for ONNX's default domain
  std::string name;

  auto operator<=>(const OperatorName&) const = default;
};

/// The element types by the position of an input or output. A set that holds `undefined` is open.
using TypesByPosition = std::map<size_t, TypeSet>;

inline constexpr TypeSet any_type{ElementType::undefined};

/// How the models use one operator.
struct OperatorUse {
  std::set<int> opsets;
  /// Whether the types are known for all its nodes. Position 0 of each map then has an entry.
  bool typed = true;
  TypesByPosition inputs, outputs;
  /// Whether Lissom has loaded all models that have it, so that Requirements::needs is complete for them.
  bool surveyed = true;

  void add(const OperatorUse& other);
  /// Those of all positions.
  TypeSet listed_types() const;
};

struct Requirements {
  std::map<OperatorName, OperatorUse> operators;
  /// Every operator, whatever is listed.
  bool all_operators = false;
  /// If set, no operator meets other types.
  std::optional<TypeSet> allowed_types;
  /// The features, and the operators of Lissom's own making, that loading the models took.
  Names needs;
  /// Features that were asked for.
  Names requested;

  void add(const Requirements& other);
  /// Throws, listing the features, if there is none of this name.
  void request(std::string_view feature);
  bool surveyed() const;
};

}  // namespace lissom::slim
