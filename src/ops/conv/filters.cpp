#include "ops/conv/filters.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/features.h"
#include "base/threads/float_mode.h"
#include "base/types/convert.h"
#include "kernels/copy/strided_copy.h"
#include "kernels/simd/dispatch.h"
#include "kernels/winograd/line.h"
#include "weights/weight_store.h"

namespace lissom {
namespace {

/// With fewer outputs for each input channel than this, repeating the channel beats a narrow GEMM.
constexpr int64_t min_gemm_outputs = 8;

bool all_ones(std::span<const int64_t> numbers) {
  return std::ranges::count(numbers, 1) == std::ssize(numbers);
}

/// Up to this many weights stay in cache, so that a larger form costs little even where it does not pay.
constexpr int64_t cached_weights = 128 << 10;

/// The product of some sizes of a convolution's input, if they are known at load.
std::optional<int64_t> known_size(const Node& node, size_t first_axis, size_t axes) {
  const std::optional<Dims>& dims = node.inputs[0]->inferred.dims;
  if (!dims || dims->size() < first_axis + axes) return std::nullopt;
  const std::optional<Shape> sizes = to_numbers(dims->slice(first_axis, first_axis + axes));
  return sizes ? std::optional(element_count(*sizes)) : std::nullopt;
}

}  // namespace

struct Filters::Prepared {
  Method method;
  Weights weights;
  std::vector<std::shared_ptr<const void>> forms;  // that the weights lie in
  std::optional<Weight> late;                      // instead
  PaddingSkipper skipper = nullptr;
};

std::optional<Filters> Filters::of(const Node& node, const Shape& weights, bool transposed) {
  const int64_t groups = node.integer("group");
  if (weights.size() < 3 || weights.size() > 2 + max_grid_axes || element_count(weights) == 0) return {};
  if (groups < 1 || weights[0] % groups != 0) return {};
  Filters filters;
  filters.isa_ = active_isa();
  filters.transposed_ = transposed;
  filters.groups_ = groups;
  filters.inputs_ = transposed ? weights[0] / groups : weights[1];
  filters.outputs_ = transposed ? weights[1] : weights[0] / groups;
  filters.kernel_ = weights.from(2);
  filters.taps_ = element_count(filters.kernel_);
  const std::span<const int64_t> strides = node.integers("strides"), dilations = node.integers("dilations");
  constexpr double most_phases = 1 << 14;  // of a transposed convolution, each of which is planned apart
  double phases = 1;
  for (size_t axis = 0; axis < filters.kernel_.size(); ++axis) {
    const int64_t stride = axis < strides.size() ? strides[axis] : 1;
    const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
    if (transposed) phases *= static_cast<double>(stride);
    if (stride < 1 || dilation < 1 || phases > most_phases) return {};
    filters.strides_.push_back(stride);
    filters.dilations_.push_back(dilation);
    filters.periods_.push_back(transposed ? stride / std::gcd(stride, dilation) : 1);
  }
  const bool depthwise =
      !transposed && groups > 1 && filters.inputs_ == 1 && filters.outputs_ < min_gemm_outputs;
  filters.method_ = depthwise ? Method::depthwise : Method::direct;
  return filters;
}

Filters::Method Filters::fast_method(const Node& node) const {
  using enum Method;
  if (transposed_ || groups_ > 1 || taps_ == 1 || inputs_ * outputs_ * taps_ > most_winograd_weights)
    return direct;
  if (kernel_ == Shape{3, 3})
    return all_ones(strides_) && all_ones(dilations_) && if_linked<pack_winograd>() ? winograd : direct;

  constexpr int64_t largest_spacing = 64;
  const size_t axis = line_axis(), across = 1 - axis;
  if (kernel_.size() > 2 || kernel_[axis] != taps_ || !if_linked<pack_winograd_line>()) return direct;
  const std::span<const int64_t> pads = node.integers("pads");
  const bool padded_across = pads.size() == 4 && (pads[across] != 0 || pads[across + 2] != 0);
  if (kernel_.size() == 2 && (padded_across || strides_[across] > 1)) return direct;
  const auto [lesser, spacing] = std::minmax(strides_[axis], dilations_[axis]);
  return lesser == 1 && spacing <= largest_spacing ? winograd_line : direct;
}

/// `pixels` are those of one output image, or of one line.
bool Filters::pays(Method fast, int64_t batch, int64_t pixels) const {
  if (fast == Method::winograd) return winograd_pays(inputs_, outputs_, batch * pixels);
  return pixels >= 16 * dilations_[line_axis()] && line_filter().pays(pixels);
}

/// Empty if the choice is left to binding.
std::optional<Filters::Method> Filters::method_at_load(const Node& node) const {
  const Method fast = fast_method(node);
  if (fast == Method::direct) return method_;
  const bool is_line = fast == Method::winograd_line;
  const std::optional<int64_t> batch = is_line ? 1 : known_size(node, 0, 1);
  const std::optional<int64_t> pixels =
      is_line ? known_size(node, 2 + line_axis(), 1) : known_size(node, 2, 2);
  if (pixels && pays(fast, batch.value_or(1), *pixels / element_count(strides_))) return fast;
  constexpr int64_t many = 1 << 16;
  if ((batch && pixels) || !pays(fast, 1, many)) return method_;
  // A line may be a whole utterance, or a few frames of a stream.
  if (is_line || inputs_ * outputs_ * taps_ > cached_weights) return std::nullopt;
  return pixels ? method_ : fast;
}

int64_t Filters::matrix_bytes(int64_t taps) const { return packer().packed_bytes(taps * inputs_, outputs_); }

int64_t Filters::packed_bytes() const {
  if (method_ == Method::direct) return checked_multiply(groups_, matrix_bytes(taps_));
  const int64_t floats = method_ == Method::depthwise ? checked_multiply(groups_, taps_ * outputs_)
                         : method_ == Method::winograd
                             ? linked<winograd_packed_size>()(isa_, inputs_, outputs_)
                             : linked<winograd_line_packed_size>()(isa_, line_filter());
  return checked_multiply(floats, sizeof(float));
}

int64_t Filters::class_taps(size_t axis, int64_t first_tap) const {
  return ceil_div(kernel_[axis] - first_tap, periods_[axis]);
}

int64_t Filters::class_offset(const Shape& first_tap) const {
  // Classes lie in row-major order of their first taps.
  int64_t taps_before = 0, outer = 1, inner = taps_;
  for (size_t axis = 0; axis < kernel_.size(); ++axis) {
    inner /= kernel_[axis];
    for (int64_t earlier = 0; earlier < first_tap[axis]; ++earlier)
      taps_before += outer * class_taps(axis, earlier) * inner;
    outer *= class_taps(axis, first_tap[axis]);
  }
  return groups_ * matrix_bytes(taps_before);
}

std::vector<LostTap> Filters::pack(void* packed, const void* weights) const {
  auto* const floats = static_cast<float*>(packed);
  if (method_ == Method::winograd) return linked<pack_winograd>()(isa_, floats, weights, inputs_, outputs_);
  if (method_ == Method::winograd_line)
    return linked<pack_winograd_line>()(isa_, floats, weights, line_filter());
  const auto* bytes = static_cast<const char*>(weights);
  if (method_ == Method::depthwise) {
    const int64_t channels = groups_ * outputs_;
    StridedCopy(sizeof(float), {channels, taps_}, {1, channels}, {taps_, 1}).run(packed, weights);
  } else if (!transposed_) {
    const int64_t filter = inputs_ * taps_, group_bytes = outputs_ * filter * size_of(packed_type());
    for (int64_t group = 0; group < groups_; ++group) {
      packer().pack(static_cast<std::byte*>(packed) + group * matrix_bytes(taps_),
                    {{bytes + group * group_bytes, 1, filter}, packed_type(), inputs_, outputs_, taps_});
    }
  } else {
    const Shape zeros(kernel_.size());
    Shape first_tap = zeros, classes;
    for (size_t axis = 0; axis < kernel_.size(); ++axis)
      classes.push_back(std::min(periods_[axis], kernel_[axis]));
    do {
      pack_class(static_cast<std::byte*>(packed) + class_offset(first_tap), bytes, first_tap);
    } while (advance_index(first_tap, zeros, classes));
  }
  return {};
}

void Filters::pack_class(std::byte* packed, const char* weights, const Shape& first_tap) const {
  const MicroKernel& kernel = packer();
  const Shape zeros(kernel_.size());
  Shape index = zeros, counts;
  for (size_t axis = 0; axis < kernel_.size(); ++axis) counts.push_back(class_taps(axis, first_tap[axis]));
  for (int64_t group = 0; group < groups_; ++group) {
    for (int64_t column = 0; column < outputs_; column += kernel.tile.columns) {
      const int64_t columns = std::min<int64_t>(outputs_ - column, kernel.tile.columns);
      do {
        int64_t offset = group * inputs_ * outputs_ + column;
        for (size_t axis = 0; axis < kernel_.size(); ++axis)
          offset = offset * kernel_[axis] + first_tap[axis] + index[axis] * periods_[axis];
        const MatrixView tap{weights + offset * size_of(packed_type()), outputs_ * taps_, taps_};
        kernel.pack(packed, {tap, packed_type(), inputs_, columns});
        packed += kernel.packed_bytes(inputs_, columns);
      } while (advance_index(index, zeros, counts));
    }
  }
}

std::string Filters::layout(const Tensor& weights) const {
  return format_text("filters {} {} {} {} {} {} {}", name_of(isa_), static_cast<int>(method_),
                     weights.shape(), groups_, transposed_, periods_,
                     method_ == Method::winograd_line ? strides_ : Shape());
}

Weights Filters::pack_constant(const Tensor& weights, Keeper keep) const {
  std::vector<LostTap> lost;
  const auto fill = [&](void* packed) {
    const FloatMode::Scope standard(FloatMode{});  // other sessions may share the result
    const Tensor source = weights.type() == packed_type() ? weights : converted(weights, packed_type());
    lost = pack(packed, source.data());
  };
  const std::string name = layout(weights);
  const auto* packed = static_cast<const float*>(keep(name, packed_bytes(), fill));
  const bool is_transformed = method_ == Method::winograd || method_ == Method::winograd_line;
  const size_t lost_count = is_transformed ? WinogradFilters(packed).lost_tap_count() : 0;
  if (lost_count == 0) return {.prepared = packed, .type = packed_type()};
  const void* lost_taps = keep(name + " lost", lost_count * sizeof(LostTap), [&](void* list) {
    if (lost.empty())
      fill(std::vector<float>(packed_bytes() / sizeof(float))
               .data());  // another thread has packed the filters
    std::ranges::copy(lost, static_cast<LostTap*>(list));
  });
  return {packed, {}, static_cast<const LostTap*>(lost_taps)};
}

std::shared_ptr<const void> Filters::prepare(Preparation& op) {
  const Tensor& weights = *op.constant(1);
  stored_type_ = weights.type();
  const auto prepared = std::make_shared<Prepared>();
  if (const std::optional<Method> method = op.may_rewrite ? method_at_load(op.node) : method_) {
    prepared->method = method_ = *method;
    prepared->weights =
        pack_constant(weights, [&](std::string_view name, uint64_t bytes, FunctionRef<void(void*)> fill) {
          return prepared->forms.emplace_back(op.pack(1, name, bytes, fill)).get();
        });
    if (method_ == Method::direct && !transposed_ && !all_ones(dilations_) && if_linked<padding_skipper>())
      prepared->skipper = linked<padding_skipper>()(weights);
  } else {
    prepared->method = method_ = fast_method(op.node);
    packed_bytes();  // which tells a slim build that it needs the method
    prepared->late = op.pack_later(1);
  }
  return prepared;
}

Weights Filters::bind(Binding& op, const Window& window) {
  if (const auto* prepared = op.prepared<Prepared>()) {
    method_ = prepared->method;
    stored_type_ = op.type(1);
    skipper_ = prepared->skipper;
    if (!prepared->late) return prepared->weights;
    const int64_t pixels =
        method_ == Method::winograd ? window[0].output * window[1].output : window[line_axis()].output;
    if (!pays(method_, op.shape(0)[0], pixels)) method_ = Method::direct;
    return pack_constant(prepared->late->tensor(),
                         [&](std::string_view name, uint64_t bytes, FunctionRef<void(void*)> fill) {
                           return prepared->late->pack(name, bytes, fill);
                         });
  }
  const Ref weights = op.input_as(1, ElementType::f32).ref;
  const Ref packed = op.scratch(packed_bytes());
  op.step(
      [filters = *this, weights, packed](Run& run) { filters.pack(run.data(packed), run.data(weights)); });
  return {nullptr, packed};
}

}  // namespace lissom
