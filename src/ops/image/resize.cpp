// Resize and Upsample. Both are separable, so they run as one pass for each axis that changes.
#include <algorithm>
#include <cmath>

#include "base/types/element_traits.h"
#include "ops/core/attributes/choice.h"
#include "ops/image/resize_integers.h"
#include "ops/indexing/lookup.h"
#include "ops/shape/axes.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

enum class AspectPolicy { stretch, not_larger, not_smaller };

struct Geometry {
  Dims dims;                        // of the output
  SmallVector<ResizeAxis, 4> axes;  // complete only if all dimensions are numbers
};

Dim scaled(Dim size, double scale) {
  check(scale > 0 && scale < 0x1p62, "the scale {} must be positive and finite", scale);
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  if (!size.known()) return Dim::unknown();
  // A scale such as 0.7 is stored as a float just below it, and still makes 7 of 10.
  const double exact = static_cast<double>(size.value()) * scale;
  check(exact < 0x1p62, "the scale {} makes too many elements", scale);
  return static_cast<int64_t>(exact < 0x1p20 ? static_cast<float>(exact) : exact);
}

void apply_sizes(Geometry& geometry, const Shape& axes, const Dims& sizes, AspectPolicy policy) {
  ResizeAxis common;  // the scale for all, where the aspect ratio is kept
  bool known = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& dim = geometry.dims[axes[i]];
    check(may_be_at_most(0, sizes[i]), "the sizes {} must not be negative", sizes);
    check(dim != 0 || may_equal(sizes[i], 0), "the empty axis {} cannot grow to {}", axes[i], sizes[i]);
    known &= dim.known() && sizes[i].known();
    ResizeAxis& axis = geometry.axes[axes[i]];
    axis.scale_numerator = static_cast<double>(sizes[i].value());
    axis.scale_denominator = static_cast<double>(std::max<int64_t>(dim.value(), 1));
    const bool smaller =
        axis.scale_numerator * common.scale_denominator < common.scale_numerator * axis.scale_denominator;
    if (i == 0 || smaller == (policy == AspectPolicy::not_larger)) common = axis;
    if (policy == AspectPolicy::stretch) dim = sizes[i];
  }
  if (policy == AspectPolicy::stretch) return;
  for (const int64_t axis : axes) {
    Dim& dim = geometry.dims[axis];
    geometry.axes[axis] = common;
    const double size = static_cast<double>(dim.value()) * common.scale_numerator / common.scale_denominator;
    check(!known || size < 0x1p62, "the sizes {} make too many elements", sizes);
    dim = known ? static_cast<int64_t>(size + 0.5) : Dim::unknown();
  }
}

/// An empty tensor counts as omitted: before opset 13 that was the only way to omit one.
bool is_given(const Inference& op, size_t input) {
  return op.has_input(input) && product(op.dims(input)) != 0;
}

Geometry read_geometry(Inference& op, const ResizeSettings& settings) {
  const Node& node = op.node;
  const size_t rank = op.rank(0);
  const Shape axes = node.has("axes") ? normalize_axes(node.integers("axes"), rank) : all_axes(rank);
  const size_t scales_input = node.has("nearest_mode") ? 2 : 1;
  const bool crops = settings.transform == ResizeSettings::Transform::tf_crop_and_resize && is_given(op, 1);
  using Reals = std::vector<double>;
  const std::optional<Reals> roi = crops ? op.read_reals(1) : Reals();
  const std::optional<Reals> scales = is_given(op, scales_input)
                                          ? op.read_reals(scales_input)
                                          : Reals(node.reals("scales").begin(), node.reals("scales").end());
  const std::optional<Dims> sizes = is_given(op, 3) ? op.read_dims(3) : Dims();

  Geometry geometry{op.dims(0), SmallVector<ResizeAxis, 4>(rank)};
  if (!scales || !sizes) {
    for (const int64_t axis : axes) geometry.dims[axis] = Dim::unknown();
    return geometry;
  }
  check(scales->empty() || sizes->empty(), "either scales or sizes may be given, but not both");
  check(scales->size() + sizes->size() == axes.size(),
        "there must be a scale or a size for each of {} axes, not {}", axes.size(),
        scales->size() + sizes->size());
  if (!sizes->empty()) {
    const bool has_policy = node.has("keep_aspect_ratio_policy");
    apply_sizes(geometry, axes, *sizes,
                has_policy
                    ? choice<AspectPolicy>(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller")
                    : AspectPolicy::stretch);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizeAxis& axis = geometry.axes[axes[i]];
    if (!scales->empty()) {
      axis.scale_numerator = (*scales)[i];
      geometry.dims[axes[i]] = scaled(geometry.dims[axes[i]], (*scales)[i]);
    }
    if (!crops || !roi) continue;
    check(roi->size() == 2 * axes.size(), "the roi must have two numbers for each of {} axes", axes.size());
    axis.roi_start = (*roi)[i];
    axis.roi_end = (*roi)[axes.size() + i];
  }
  for (size_t i = 0; i < rank; ++i) {
    geometry.axes[i].input_size = op.dims(0)[i].value();
    geometry.axes[i].output_size = geometry.dims[i].value();
  }
  // With the channels last, ONNX Runtime's cubic mode passes over an axis whose size stays, as its filters
  // do.
  const auto is_scaled = [](const ResizeAxis& axis) {
    return axis.scale_numerator != axis.scale_denominator;
  };
  if (settings.interpolation == Interpolation::cubic && rank == 4 && is_scaled(geometry.axes[1]) &&
      !is_scaled(geometry.axes[3])) {
    for (ResizeAxis& axis : geometry.axes) {
      if (axis.input_size == axis.output_size) axis.scale_numerator = axis.scale_denominator;
    }
  }
  return geometry;
}

void infer_resize(Inference& op) {
  const ResizeSettings settings(op.node);
  check(settings.interpolation == Interpolation::nearest || op.type(0) != ElementType::string,
        "strings cannot be interpolated");
  op.set_dims(0, read_geometry(op, settings).dims);
}

/// The usual enlargement repeats each element a whole number of times, which one strided copy does.
bool emit_repetition(Binding& op, const Geometry& geometry, const ResizeSettings& settings) {
  for (const ResizeAxis& axis : geometry.axes) {
    if (!axis.changes(settings)) continue;
    if (axis.output_size % axis.input_size != 0) return false;
    const int64_t repeats = axis.output_size / axis.input_size;
    const std::vector<int64_t> positions = axis.nearest_positions(settings);
    for (int64_t i = 0; i < axis.input_size; ++i) {
      if (positions[i * repeats] != i || positions[(i + 1) * repeats - 1] != i) return false;
    }
  }
  const Operand& input = op.strided_input(0);
  const Operand blocks = in_blocks(op.output(0, input.axis_order()), input.shape);
  op.copy(blocks, in_blocks(input, input.shape).expanded(blocks.shape));
  return true;
}

/// The axes that change, ordered so that passes over short pixels meet the least data: first those that
/// shrink, from the outermost in memory inward, and then the others, outward.
Shape pass_order(const Geometry& geometry, const ResizeSettings& settings, const Shape& order) {
  Shape passes;
  size_t shrinking = 0;
  for (const int64_t index : order) {
    const ResizeAxis& axis = geometry.axes[index];
    if (axis.changes(settings))
      passes.insert(axis.output_size < axis.input_size ? shrinking++ : shrinking, index);
  }
  return passes;
}

/// Such integers are rounded after each pass, from the last axis to the first, as in Pillow.
bool filters_integers(ElementType type, const ResizeSettings& settings) {
  return types::integers.contains(type) && settings.interpolation != Interpolation::nearest &&
         (settings.antialias || settings.interpolation == Interpolation::cubic);
}

/// `source` is a dense [outer, input size, inner] of a blended type.
void emit_blend(Binding& op, Ref target, const Operand& source, const ResizeAxis& axis,
                const ResizeSettings& settings) {
  const PixelBlender blender(source.type, source.shape[2]);
  const int64_t width = blender.width, pixel_bytes = blender.bytes;
  const bool filters = filters_integers(op.type(0), settings);
  std::vector<Sample> table = filters ? filter_taps(axis, settings, width, size_of(op.type(0)) == 1)
                                      : axis.taps(settings, width, /*precise=*/pixel_bytes == 8 * width);
  const int64_t count = axis.output_size, taps_each = std::ssize(table) / count,
                pixels = source.shape[0] * count;
  const double products = static_cast<double>(pixels * width) * static_cast<double>(taps_each);
  op.step(
      [=, table = std::move(table),
       blend = filters && source.type == ElementType::f32 ? blend_in_order : blender.blend, from = source.ref,
       line_bytes = axis.input_size * pixel_bytes,
       threads = op.threads_for(products * (0.1 + 0.4 / static_cast<double>(width)))](Run& run) {
        run.parallel_ranges(threads, pixels, 1, [&](int64_t pixel, int64_t end, int) {
          for (int64_t line = pixel / count, first = pixel % count; pixel < end; ++line, first = 0) {
            const int64_t length = std::min(count - first, end - pixel);
            blend(run.data(target) + pixel * pixel_bytes, run.data(from) + line * line_bytes,
                  table.data() + first * taps_each, length, taps_each, width);
            pixel += length;
          }
        });
      },
      2 * products);
}

/// Positions that a crop takes from outside the input lie at either end of an axis.
void emit_extrapolation(Binding& op, const Operand& result, const Geometry& geometry,
                        const ResizeSettings& settings) {
  const float number = op.node.real("extrapolation_value");
  const Operand value = number == 0 ? zero_of(op, result.type) : op.scalar(number, result.type);
  for (size_t i = 0; i < result.rank(); ++i) {
    const ResizeAxis& axis = geometry.axes[i];
    const auto inside = [&](int64_t position) {
      const double x = axis.rounded_coordinate(position, settings);
      return x >= 0 && x <= static_cast<double>(axis.input_size - 1);
    };
    int64_t begin = 0, end = axis.output_size;
    while (begin < end && !inside(begin)) ++begin;
    while (begin < end && !inside(end - 1)) --end;
    CopyBatch batch;
    batch.add(result.sliced(i, 0, begin), value);
    batch.add(result.sliced(i, end, axis.output_size - end), value);
    batch.emit(op);
  }
}

/// Writes the output in one pass for each axis, and returns it in the type that it was computed in.
Operand resize_in_passes(Binding& op, const Geometry& geometry, const ResizeSettings& settings) {
  const Operand& input = op.strided_input(0);
  const Shape order = input.axis_order();
  const bool nearest = settings.interpolation == Interpolation::nearest;
  const bool rounds = !nearest && types::integers.contains(input.type);
  const bool rounds_each_pass = filters_integers(input.type, settings), is_byte = size_of(input.type) == 1;
  using enum IntegerRounding;
  const IntegerRounding rounding = !rounds_each_pass ? towards_zero : is_byte ? half_up : half_away;
  Shape passes = pass_order(geometry, settings, order);
  if (rounds_each_pass) std::ranges::sort(passes, std::greater());

  ElementType type = nearest ? input.type : blended_type(input.type);
  if (rounds_each_pass && is_byte) type = ElementType::f64;  // which holds the sums of fixed weights exactly
  if (rounds_each_pass && input.type == ElementType::i32) type = ElementType::f32;
  Operand image = op.converted(op.arranged(input, order), type);
  for (const int64_t index : passes) {
    const ResizeAxis& axis = geometry.axes[index];
    const size_t depth = std::ranges::find(order, index) - order.begin();
    const Operand source(type, around_axis(image.transposed(order).shape, depth), image.ref);
    Shape shape = image.shape;
    shape[index] = axis.output_size;
    image = index == passes.back() ? op.output_as(0, type, order) : op.temporary(type, shape, order);
    if (nearest) {
      const Operand positions = op.constant(Tensor::of({axis.output_size}, axis.nearest_positions(settings)));
      emit_gather(op, image.ref, source, positions.ref, axis.output_size);
    } else {
      emit_blend(op, image.ref, source, axis, settings);
    }
    if (rounds_each_pass || (rounds && index == passes.back()))
      emit_rounding(op, image, input.type, rounding);
  }
  return image;
}

void bind_resize(Binding& op) {
  const ResizeSettings settings(op.node);
  const Geometry geometry = read_geometry(op, settings);
  const bool crops = settings.transform == ResizeSettings::Transform::tf_crop_and_resize;
  // Scales that are too near 1 to change the shape change nothing, as in PyTorch.
  const auto changes = [&](const ResizeAxis& axis) {
    return crops ? axis.changes(settings) : axis.input_size != axis.output_size;
  };
  if (std::ranges::none_of(geometry.axes, changes)) return op.set_output(0, op.strided_input(0));
  if (settings.interpolation == Interpolation::nearest && !crops && emit_repetition(op, geometry, settings))
    return;
  Operand image;
  if (settings.interpolation == Interpolation::linear && !settings.antialias)
    image = resize_multilinear(op, geometry.axes, settings);
  if (!image) image = resize_in_passes(op, geometry, settings);
  if (crops) emit_extrapolation(op, image, geometry, settings);
}

}  // namespace

extern const Operator op_Resize = {
    .name = "Resize",
    .versions = "10 11 13 18 19",
    .inputs = "X:T@..10 X:T1@11.. scales:float@..10 roi:T2?@11.. scales:float?@11.. sizes:int64?@11..",
    .outputs = "Y:T@..10 Y:T1@11..",
    .types = "T=tensors@..10 T1=tensors@11.. T2=floats@11..",
    .attributes =
        "mode:string=nearest coordinate_transformation_mode:string=half_pixel@11.. "
        "cubic_coeff_a:float=-0.75@11.. "
        "exclude_outside:int=0@11.. extrapolation_value:float=0@11.. "
        "nearest_mode:string=round_prefer_floor@11.. "
        "antialias:int=0@18.. axes:ints?@18.. keep_aspect_ratio_policy:string=stretch@18..",
    .infer = infer_resize,
    .bind = bind_resize,
    .traits = {.grows = true},
};

extern const Operator op_Upsample = {
    .name = "Upsample",
    .versions = "7 9 10",
    .inputs = "X:T scales:float@9..",
    .outputs = "Y:T",
    .types = "T=tensors",
    .attributes = "mode:string=nearest scales:floats@..8",
    .infer = infer_resize,
    .bind = bind_resize,
};

}  // namespace lissom
