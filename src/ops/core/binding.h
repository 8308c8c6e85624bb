// What an operator sees and does once its inputs' shapes are numbers.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "base/function.h"
#include "ops/core/inference.h"
#include "ops/core/operator.h"
#include "ops/core/run.h"

namespace lissom {

class RoutineBuilder;

/// The binding of one node. All decisions belong here; the steps that it emits only compute.
///
/// A step captures by value what it needs: Refs, sizes, function pointers. It may also point into the
/// node and its prepared data, which outlive it. It writes only to outputs and temporaries of this node.
class Binding final : public Inference {
 public:
  Binding(RoutineBuilder& builder, const Node& bound, std::span<const Operand> operands);
  ~Binding();

  const Shape& shape(size_t input) const { return operands_[input].shape; }
  Shape output_shape(size_t output) const;
  ElementType output_type(size_t output) const { return outputs_[output].type; }

  // Inputs. An omitted one gives the default Operand, whose pointer is null.

  /// As it lies in memory, with any strides.
  const Operand& strided_input(size_t i) const;
  /// In row-major order: copied first, if it is not.
  Operand input(size_t i);
  /// In row-major order and converted to `type`, for an operator that computes in fewer types.
  Operand input_as(size_t i, ElementType type);
  /// What `prepare` returned, or null.
  template <class T>
  const T* prepared() const {
    return static_cast<const T*>(node.prepared.get());
  }
  std::optional<Tensor> peek_tensor(size_t input) override;

  // Outputs. Give each one that the node has in one of these ways; an omitted one is not allocated.

  /// Dense and uninitialised, with its axes in `order` (see dense_strides).
  Operand output(size_t i, std::span<const int64_t> order = {});
  /// The same in `type`, converted to the output's own type after this node's steps.
  Operand output_as(size_t i, ElementType type, std::span<const int64_t> order = {});
  /// The first output as a channels-last image. If its edge has an alias, that is a part of the target.
  Operand aliased_output();
  /// A view of an input, of a temporary, or the result of a call.
  void set_output(size_t i, Operand operand);
  /// An output whose shape or kind only a step can know: that step passes it to Run::set_value.
  Ref dynamic_output(size_t i);
  /// Lets `output` share memory with `input` if that is not read later and they lie alike. For steps
  /// that read each element before they write the same position.
  void allow_in_place(const Operand& output, const Operand& input);
  /// Makes a subgraph's nodes part of the plan and its outputs the node's. It takes the node's captures.
  void splice(const Graph& graph);

  // Working memory, which lives during this node's steps.

  Operand temporary(ElementType type, Shape shape, std::span<const int64_t> order = {});
  /// Aligned, uninitialised bytes.
  Ref scratch(int64_t bytes);
  /// A tensor made while binding, such as a table of offsets.
  Operand constant(Tensor tensor);
  /// A constant of rank 0.
  Operand scalar(double value, ElementType type);

  // Building blocks, which emit steps where they must.

  /// Between operands of one type and shape, with any strides.
  void copy(const Operand& target, const Operand& source);
  /// The operand itself if it is dense with its axes in `order`, or else such a copy.
  Operand arranged(const Operand& operand, std::span<const int64_t> order = {});
  /// A view if strides allow, or else a copy.
  Operand reshaped(const Operand& operand, const Shape& shape);
  /// The operand itself if it has the type, or else a dense copy in the same axis order.
  Operand converted(const Operand& operand, ElementType type);
  /// Binds another operator of the default domain, in its newest version, and returns its first output.
  /// It must be listed in the caller's `calls`, and whatever its rule reads must be known by now.
  Operand call(std::string_view type, std::initializer_list<Operand> arguments, Attributes attributes = {});
  /// The same for any number of arguments and results. Write "domain::Name" for another domain.
  std::vector<Operand> call(std::string_view type, std::span<const Operand> arguments, Attributes attributes,
                            size_t result_count);
  /// Binds a node of this node's unfused graph.
  std::vector<Operand> call(const Node& part, std::span<const Operand> arguments);

  /// How many threads pay off for a step that takes one thread about this long.
  int threads_for(double nanoseconds) const;
  /// The same for a step of so many tasks. Use it where each thread has scratch memory.
  int threads_for(double nanoseconds, int64_t tasks) const {
    const int threads = threads_for(nanoseconds);
    return tasks >= threads ? threads : tasks > 1 ? static_cast<int>(tasks) : 1;
  }
  /// `flops` is for profiles.
  void step(Closure<void(Run&)> body, double flops = 0);

 private:
  friend class RoutineBuilder;
  struct Conversion {
    size_t output;
    Operand computed;
  };

  /// Applies the rule and then, unless it was put off or declined, the operator's `bind`.
  void bind();
  bool settle_without_steps();
  void demand(size_t input) override;

  RoutineBuilder& builder_;
  std::span<const Operand> operands_;
  std::vector<Operand> results_;
  std::vector<Conversion> conversions_;
  SmallVector<uint32_t, 4> demanded_;
  const Graph* spliced_ = nullptr;
};

}  // namespace lissom
