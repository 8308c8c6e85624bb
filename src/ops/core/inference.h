// What a shape rule sees and says.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/check.h"
#include "graph/node.h"

namespace lissom {

/// The most elements of an integer tensor whose values are tracked as Dims.
inline constexpr int64_t max_tracked_values = 32;
/// The highest rank of a computed tensor.
inline constexpr size_t max_rank = 64;

/// One application of a shape rule.
///
/// At load a rule runs only if every input is a tensor of known type and rank, and whatever it leaves
/// unsaid stays unknown. At bind all dimensions are numbers, and an output that it leaves unsaid must be
/// given by `bind` as a view or a dynamic output.
class Inference {
 public:
  Inference(const Inference&) = delete;
  Inference& operator=(const Inference&) = delete;

  const Node& node;

  size_t input_count() const { return node.inputs.size(); }
  size_t output_count() const { return node.outputs.size(); }
  bool has_input(size_t i) const { return i < input_count() && node.inputs[i]; }
  bool has_output(size_t i) const { return i < output_count() && node.outputs[i]; }

  ValueKind kind(size_t input) const { return inputs_[input].kind; }
  ElementType type(size_t input) const { return inputs_[input].type; }
  /// Throws unless the input is a tensor.
  const Dims& dims(size_t input) const;
  size_t rank(size_t input) const { return dims(input).size(); }

  // Reading an input's elements. At load these give nothing if the input is no constant, and the rule
  // then says what it can. At bind they give nothing the first time that an input is computed by a step:
  // the steps so far then run, the elements join the plan's key, and the rule runs again. So read only
  // what decides shapes, read it all before returning, and let `bind` read only what the rule has read.

  std::optional<Tensor> read_tensor(size_t input);
  /// Of an integer or boolean tensor.
  std::optional<Shape> read_integers(size_t input);
  /// Of any numeric tensor.
  std::optional<std::vector<double>> read_reals(size_t input);
  /// Of an integer tensor with one element.
  std::optional<int64_t> read_integer(size_t input);
  /// As read_integers, but at load elements may be symbols, and only their number need be known.
  std::optional<Dims> read_dims(size_t input);
  /// A list that moved from an attribute to an input in some opset. Empty if the node has neither.
  std::optional<Shape> read_list(std::string_view attribute, size_t input);

  /// The elements of a short int64 tensor, if they are known or symbolic. Never delays binding.
  std::optional<Dims> peek_dims(size_t input);
  /// The elements, if they are known already. Never delays binding.
  virtual std::optional<Tensor> peek_tensor(size_t input) = 0;

  // Describing the outputs. An omitted output is ignored. A type that the schema does not fix, by a
  // constraint shared with an input or one with a single type, must be set.

  void set_dims(size_t output, Dims dims);
  void set_type(size_t output, ElementType type);
  /// Gives the elements of an int64 output whose dims are set. If all are numbers, no step is needed.
  void set_values(size_t output, Dims values);

  /// For a fused node: returns the condition, and if it is false the unfused nodes run instead.
  bool guard(bool condition);

  const Inferred& inferred_outputs(size_t output) const { return outputs_[output]; }
  bool declined() const { return declined_; }

 protected:
  explicit Inference(const Node& applied);
  ~Inference();

  /// Checks the inputs' types, derives those of the outputs, and applies the rule if it can.
  void apply_rule(bool binding);
  /// Notes that the rule needs the elements of an input.
  virtual void demand(size_t input) = 0;

  std::vector<Inferred> inputs_;
  std::vector<Inferred> outputs_;

 private:
  bool declined_ = false;
};

/// Counts a negative axis from the end. Throws if it is out of range.
size_t normalize_axis(int64_t axis, size_t rank);
/// Marks the axes in a list of `rank` flags. Throws if one is out of range or repeated.
SmallVector<bool, 16> axis_flags(std::span<const int64_t> axes, size_t rank);

/// Shape rule: the first output is shaped as the first input.
void same_shape(Inference& op);
/// Shape rule: the first output has the shape to which all inputs broadcast.
void broadcast_shape(Inference& op);

}  // namespace lissom
