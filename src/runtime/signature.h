// A model's inputs and outputs, as its callers see them.
#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/model.h"

namespace lissom {

/// Whether the value is one element of some rank, for an input that the graph takes for a scalar.
bool stands_for_scalar(const Value& value, const Edge& input);

/// Whether the checked inputs are scalars wherever the graph relies on that.
bool fits_scalars(std::span<const Value> inputs, const Graph& graph);

/// Throws unless the value has the declared kind and type, and the rank and fixed sizes that loading relied
/// on.
void check_input(const ValueInfo& declared, const Edge& input, const Value& value);

/// The positions of the inputs, or of the outputs, by their names.
class NameIndex {
 public:
  NameIndex() = default;
  /// `declared` must outlive it. `role` is "input" or "output".
  NameIndex(std::span<const ValueInfo> declared, const char* role);

  /// The first, if the name repeats. Throws, listing those that exist, if there is none.
  size_t position_of(std::string_view name) const;

 private:
  std::span<const ValueInfo> declared_;
  const char* role_ = "";
  std::unordered_map<std::string_view, size_t> positions_;
};

}  // namespace lissom
