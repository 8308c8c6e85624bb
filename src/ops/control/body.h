// What the operators that run a subgraph many times share.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "ops/core/binding.h"

namespace lissom {

/// Gives the declared inputs of a Loop's or Scan's body the types and shapes that every call will be held to.
void describe_body_inputs(const Node& node, Graph& body);

/// The number of a node's inputs that are not captures.
inline size_t own_input_count(const Node& node) { return node.inputs.size() - node.capture_count; }

/// Whether it is a Loop or Scan with outputs beyond its carried values.
inline bool has_scan_outputs(const Node& node) {
  if (!node.domain.empty()) return false;
  const auto spare = std::ssize(node.outputs) - static_cast<int64_t>(own_input_count(node));
  if (node.type == "Scan" && node.has("num_scan_inputs"))
    return node.integer("num_scan_inputs") + (node.opset < 9) > -spare;
  return node.type == "Loop" && spare > -2;
}

/// Throws unless the node's body declares this many inputs, and has enough outputs for the node's.
/// `own_outputs` of them are not passed on.
const Graph& checked_body(const Node& node, size_t inputs, size_t own_outputs);

/// Says of an output that it stacks the body's results of the given type and shape along a new axis.
void describe_stack(Inference& op, size_t output, const Inferred& item, int64_t axis, Dim length);

/// The operands of a node whose outputs are all dynamic.
struct BodyBinding {
  explicit BodyBinding(Binding& op);

  const Node* node;
  std::vector<Operand> inputs;  // in row-major order, like the captures
  std::vector<Operand> captures;
  std::vector<Ref> outputs;
};

/// The calls of a body during one step.
class BodyCalls {
 public:
  BodyCalls(Run& run, const BodyBinding& binding);
  ~BodyCalls();

  /// Replaces `results` with those for `arguments`.
  void call();
  /// Gives the node's output its value, unless the node leaves it out.
  void finish(size_t output, Value value) const;

  const Graph& body;
  std::vector<Value> arguments;  // the captures are filled in
  std::vector<Value> results;

 private:
  Run& run_;
  const BodyBinding& binding_;
};

/// Collects one output of a body over the trips.
class Stack {
 public:
  Stack(const Graph& body, size_t output) : body_(&body), output_(output) {}

  /// Throws unless it is a tensor of the type and size of the first, whose shape counts.
  void push(Run& run, const Value& item);
  /// Adds zeros, or empty strings.
  void pad(int64_t count) { count_ += count; }
  /// Reverses the order of the last items.
  void reverse_last(int64_t count);
  /// Gives the items the shape that the body declares, if that fits them and no other is proven.
  void take_declared_shape();
  /// The items along a new axis. If none was pushed, what is proven or declared of the body shapes them.
  Tensor finish(int64_t axis);

 private:
  void assume_item();
  void fill_to_count();

  const Graph* body_;
  size_t output_;
  ElementType type_ = ElementType::undefined;
  Shape shape_;
  size_t item_bytes_ = 0;
  int64_t count_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace lissom
