// The packed forms of convolution weights.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ops/conv/dilation.h"
#include "ops/conv/geometry.h"
#include "ops/core/preparation.h"
#include "ops/gemm/steps.h"

namespace lissom {

/// Where the weights of a convolution lie once packed. One form serves images of all sizes, unless much
/// depends on sizes that are not known at load: then binding packs the form that its sizes call for.
///
/// Depthwise weights are [taps][outputs]. Others are a packed matrix [taps * inputs][outputs] for each group.
/// In a transposed convolution, only every so many taps meet at one output pixel: each such class of taps
/// has its own matrices. Constant filters are transformed for Winograd's method where that pays.
class Filters {
 public:
  /// Empty if the vector kernels do not take these weights, or if they are invalid.
  static std::optional<Filters> of(const Node& node, const Shape& weights, bool transposed);

  enum class Method {
    direct,
    depthwise,  // every output channel is made from one input channel, by the depthwise kernels
    winograd,
    winograd_line,
  };

  /// Settled by `bind`.
  Method method() const { return method_; }
  /// Likewise. It may be null.
  PaddingSkipper skipper() const { return skipper_; }
  /// For `winograd_line`: the spatial axis along which the filter lies.
  size_t line_axis() const { return kernel_.size() == 2 && kernel_[0] == 1 ? 1 : 0; }
  int64_t groups() const { return groups_; }
  // The channels of one group.
  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return outputs_; }

  /// How far apart the taps of one class lie along a spatial axis.
  int64_t tap_period(size_t axis) const { return periods_[axis]; }
  /// The bytes before the matrices of the class with this first tap.
  int64_t class_offset(const Shape& first_tap) const;

  std::shared_ptr<const void> prepare(Preparation& op);
  /// The prepared weights, or else scratch memory that a step packs them into.
  Weights bind(Binding& op, const Window& window);

 private:
  struct Prepared;

  Filters() = default;

  /// The form of Winograd's method that applies to such filters, or else `direct`.
  Method fast_method(const Node& node) const;
  bool pays(Method fast, int64_t batch, int64_t pixels) const;
  std::optional<Method> method_at_load(const Node& node) const;
  LineFilter line_filter() const { return {inputs_, outputs_, taps_, strides_[line_axis()]}; }
  std::string layout(const Tensor& weights) const;
  /// Has a form packed, as Preparation::pack does, and keeps it.
  using Keeper =
      FunctionRef<const void*(std::string_view layout, uint64_t bytes, FunctionRef<void(void*)> fill)>;
  Weights pack_constant(const Tensor& weights, Keeper keep) const;
  /// The type of the packed form. Constant fp16 and bf16 filters stay narrow where a GEMM reads them.
  ElementType packed_type() const { return method_ == Method::direct ? stored_type_ : ElementType::f32; }
  const MicroKernel& packer() const { return float_microkernels(packed_type()).packer(); }
  /// Of one group's matrix.
  int64_t matrix_bytes(int64_t taps) const;
  int64_t packed_bytes() const;
  int64_t class_taps(size_t axis, int64_t first_tap) const;
  /// The weights are in `packed_type`.
  std::vector<LostTap> pack(void* packed, const void* weights) const;
  void pack_class(std::byte* packed, const char* weights, const Shape& first_tap) const;

  Isa isa_;
  ElementType stored_type_ = ElementType::f32;
  bool transposed_;
  Method method_;
  PaddingSkipper skipper_ = nullptr;
  int64_t groups_, inputs_, outputs_, taps_;
  Shape kernel_;
  Shape strides_, dilations_;
  Shape periods_;
};

}  // namespace lissom
