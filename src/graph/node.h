// Nodes, and the edges that carry values between them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attribute.h"
#include "graph/constant.h"
#include "graph/dim.h"
#include "lissom/error.h"

namespace lissom {

struct Edge;
struct Node;
struct Operator;
struct Schema;

/// What is proven about a value. A model's annotations prove nothing, and never end up here.
struct Inferred {
  ValueKind kind = ValueKind::none;           // `none` if unknown
  ElementType type = ElementType::undefined;  // of a tensor
  std::optional<Dims> dims;                   // of a tensor whose rank is known
  std::optional<Dims> values;                 // of a short integer tensor that holds sizes
};

/// A wish that a tensor be written straight to its place in a larger one, so that nothing need copy it there.
/// It changes no result, and an operator may ignore it.
struct Alias {
  const Edge* target = nullptr;  // whose size along the axis is inferred; it may be the edge itself
  uint32_t axis = 0;
  int64_t offset = 0;  // along the axis
};

/// A value in a graph: an input, a constant, or the output of one node.
struct Edge {
  std::string name;
  uint32_t id = 0;           // its index among the graph's edges
  uint32_t uses = 0;         // as a node's input or as the graph's output
  Node* producer = nullptr;  // null for inputs and constants
  std::shared_ptr<Constant> constant;
  Inferred inferred;
  Alias alias;  // of a node's first output
};

using Edges = SmallVector<Edge*, 4>;

/// One application of an operator.
struct Node {
  std::string type;    // "Conv"
  std::string domain;  // empty for ONNX's default domain
  std::string name;
  int opset = 0;  // the version of the domain that gives it its meaning
  Edges inputs;   // null where an optional one is omitted
  Edges outputs;  // likewise
  Attributes attributes;

  /// The last `capture_count` inputs are the outer values that the node's subgraphs use. Each subgraph
  /// takes all of them, after its own inputs, so no graph refers to another's edges.
  uint32_t capture_count = 0;

  /// Whether the inputs in Operator::narrow_inputs may be narrower than the others of their type constraint.
  /// A model's own node must have the types that ONNX demands.
  bool mixed_precision = false;

  /// The definition and its schema at this opset, once the node has been checked against them.
  const Operator* op = nullptr;
  const Schema* schema = nullptr;
  /// For a fused node: the nodes that it replaced, as a graph with the same inputs and outputs. They
  /// run instead when a guard fails, and report errors in the model's own terms.
  std::shared_ptr<Graph> unfused;
  /// What the operator's `prepare` made of its constant inputs and attributes.
  std::shared_ptr<const void> prepared;

  const Attribute* find_attribute(std::string_view attribute) const;
  bool has(std::string_view attribute) const { return find_attribute(attribute) != nullptr; }
  void set(Attribute attribute);

  // These throw if the attribute is absent or of another kind, but an absent list reads as empty.
  int64_t integer(std::string_view attribute) const;
  float real(std::string_view attribute) const;
  std::string_view text(std::string_view attribute) const;
  std::span<const int64_t> integers(std::string_view attribute) const;
  std::span<const float> reals(std::string_view attribute) const;
  std::span<const std::string> texts(std::string_view attribute) const;
  const Tensor& tensor(std::string_view attribute) const;
  const Graph& graph(std::string_view attribute) const;

  bool has_subgraphs() const;

  /// The node's name, or else that of its first output.
  std::string_view label() const;
};

/// That of the node's first output, or null.
const Edge* alias_target_of(const Node& node);

/// An error that says which node broke a rule, and with what inputs.
Error blamed(const Node& node, std::string_view inputs, ErrorCode code, const char* message);

}  // namespace lissom
