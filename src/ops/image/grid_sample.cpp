// GridSample, and AffineGrid, which makes grids for it.
#include <cmath>
#include <cstring>

#include "kernels/misc/grid_sample.h"
#include "kernels/simd/gather_dispatch.h"
#include "ops/core/attributes/choice.h"
#include "ops/image/interpolation.h"

namespace lissom {
namespace {

struct Sampling {
  explicit Sampling(const Inference& op)
      : interpolation(interpolation_of(op.node)),
        padding(choice<GridPadding>(op.node, "padding_mode", "zeros border reflection")),
        align_corners(op.node.integer("align_corners") != 0),
        single_precision(op.type(1) != ElementType::f64) {}

  /// The taps along an axis for a coordinate of the grid. Each position occurs once.
  std::span<const Sample> taps(Sample (&storage)[4], double coordinate, int64_t size) const;

  Interpolation interpolation;
  GridPadding padding;
  bool align_corners;
  bool single_precision;
};

std::span<const Sample> Sampling::taps(Sample (&storage)[4], double coordinate, int64_t size) const {
  if (size == 0) return {};
  const auto last = static_cast<double>(size - 1);
  const double margin = align_corners ? 0 : 0.5;  // between the outermost centres and the borders
  double x = limited((coordinate + 1) / 2 * (last + 2 * margin) - margin, -0x1p52, 0x1p52);
  if (single_precision) x = static_cast<float>(x);  // so that ties fall as the grid's maker saw them
  if (interpolation == Interpolation::nearest) x = std::nearbyint(x);

  // Padding applies to each neighbour and not to the point, as in PyTorch: only cubic sampling can tell.

  const int64_t reach = interpolation == Interpolation::cubic ? 2 : 1;
  const auto below = static_cast<int64_t>(std::floor(x));
  size_t count = 0;
  for (int64_t neighbour = below - reach + 1; neighbour <= below + reach; ++neighbour) {
    const double distance = std::abs(static_cast<double>(neighbour) - x);
    const double weight = reach == 2 ? cubic_weight(distance, -0.75) : 1 - distance;
    int64_t position = neighbour;
    if (weight == 0) continue;
    if (position < 0 || position >= size) {
      if (padding == GridPadding::zeros) continue;
      if (padding == GridPadding::reflection && size > 1) {
        const int64_t period = 2 * (size - align_corners);
        position = (position % period + period) % period;
        if (position >= size) position = period - position - !align_corners;
      }
      position = std::clamp<int64_t>(position, 0, size - 1);
    }
    Sample* const same = std::ranges::find(storage, storage + count, position, &Sample::offset);
    if (same == storage + count) storage[count++] = {position, 0};
    same->weight += weight;
  }
  return {storage, count};
}

void infer_grid_sample(Inference& op) {
  check(Sampling(op).interpolation == Interpolation::nearest || op.type(0) != ElementType::string,
        "strings cannot be interpolated");
  const Dims &x = op.dims(0), &grid = op.dims(1);
  check(x.size() >= 3 && grid.size() == x.size() && may_equal(grid.back(), std::ssize(x) - 2),
        "a grid of shape {} cannot sample an input of shape {}", grid, x);
  Dims dims{merge(x[0], grid[0], "the batch sizes"), x[1]};
  dims.append(grid.slice(1, grid.size() - 1));
  op.set_dims(0, std::move(dims));
  op.set_type(0, op.type(0));  // which Microsoft's schema leaves open
}

/// Returns false if the vector kernel does not take the operands.
bool bind_vector_sampling(Binding& op, const Sampling& sampling) {
  Operand image = op.strided_input(0);
  const size_t rank = image.rank();
  const GridSampleKernels* kernel = gathering_kernels<GridSampleKernels>();
  if (!kernel || image.type != ElementType::f32 || op.type(1) != ElementType::f32 || rank > 5 ||
      image.size() == 0 || image.size() / image.shape[0] > INT32_MAX ||
      std::ranges::max(image.shape.from(2)) > longest_sampled_axis)
    return false;
  const int64_t channels = image.shape[1], per_image = element_count(op.shape(1).slice(1, rank - 1));
  // Transposing a large image does not pay for a few points.
  const bool channels_last = channels >= kernel->lanes &&
                             (image.strides[1] == 1 || 4 * per_image > element_count(image.shape.from(2)));
  const Shape order = channels_last ? channels_last_order(rank) : Shape();
  if (channels_last || !image.dense(channels_last_order(rank))) image = op.arranged(image, order);
  GridSampler sampler{.axes = static_cast<int>(rank) - 2,
                      .taps = 1 << static_cast<int>(sampling.interpolation),
                      .padding = sampling.padding,
                      .align_corners = sampling.align_corners,
                      .channels = channels,
                      .channels_last = channels_last,
                      .image_channel_stride = image.strides[1],
                      .out_channel_stride = per_image};
  double taps = 1;
  for (int axis = 0; axis < sampler.axes; ++axis, taps *= sampler.taps) {
    sampler.sizes[axis] = static_cast<int32_t>(image.shape[rank - 1 - axis]);
    sampler.strides[axis] = static_cast<int32_t>(image.strides[rank - 1 - axis]);
  }
  const int64_t count = image.shape[0] * per_image;
  const double tap_cost = 0.5 + static_cast<double>(channels) * (channels_last ? 0.05 : 0.3);
  op.step([=, sample = kernel->sample, x = image.ref, image_stride = image.strides[0],
           points = op.input(1).ref, y = op.output(0, order).ref,
           threads = op.threads_for(static_cast<double>(count) * taps * tap_cost)](Run& run) {
    run.parallel_ranges(threads, count, 16, [&](int64_t point, int64_t end, int) {
      for (int64_t batch = point / per_image, first = point % per_image; point < end; ++batch, first = 0) {
        const int64_t length = std::min(per_image - first, end - point);
        sample(sampler,
               run.data<float>(y) + batch * per_image * channels + first * (channels_last ? channels : 1),
               run.data<float>(x) + batch * image_stride, run.data<float>(points) + point * sampler.axes,
               length);
        point += length;
      }
    });
  });
  return true;
}

void bind_grid_sample(Binding& op) {
  const Sampling sampling(op);
  if (bind_vector_sampling(op, sampling)) return;
  const Shape order = channels_last_order(op.rank(0));
  const ElementType type =
      sampling.interpolation == Interpolation::nearest ? op.type(0) : blended_type(op.type(0));
  const Operand image = op.converted(op.arranged(op.strided_input(0), order), type);
  const Operand grid = op.input_as(1, ElementType::f64);
  const Operand output = op.output_as(0, type, order);
  const int64_t pixels = output.size() / output.shape[1];
  const PixelBlender blender(type, output.shape[1]);
  op.step([x = image.ref, points = grid.ref, y = output.ref, sampling, blender, pixels,
           sizes = Shape(image.shape.from(2)), per_image = pixels / output.shape[0],
           image_bytes = element_count(image.shape.from(2)) * blender.bytes,
           threads = op.threads_for(static_cast<double>(pixels * (60 + blender.width)))](Run& run) {
    run.parallel_ranges(threads, pixels, 1, [&](int64_t begin, int64_t end, int) {
      TapProduct product;
      Sample storage[4];
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        // A point lists its coordinates from the innermost axis on.
        const double* coordinate = run.data<double>(points) + (pixel + 1) * std::ssize(sizes);
        product.start();
        for (const int64_t size : sizes) product.add_axis(sampling.taps(storage, *--coordinate, size), size);
        std::byte* const target = run.data(y) + pixel * blender.bytes;
        const std::byte* const source = run.data(x) + pixel / per_image * image_bytes;
        if (sampling.interpolation != Interpolation::nearest) {
          blender(target, source, product.finish(blender.width));
        } else if (const std::span<const Sample> taps = product.finish(blender.bytes); !taps.empty()) {
          std::memcpy(target, source + taps[0].offset, blender.bytes);
        } else {
          std::memset(target, 0, blender.bytes);
        }
      }
    });
  });
}

void infer_affine_grid(Inference& op) {
  const std::optional<Dims> size = op.read_dims(1);
  if (!size) return;
  check(size->size() == 4 || size->size() == 5, "the size {} must have 4 or 5 numbers", *size);
  const int64_t axes = std::ssize(*size) - 2;
  const Dims theta{(*size)[0], axes, axes + 1};
  check(may_equal(op.dims(0), theta), "theta must have the shape {}, not {}", theta, op.dims(0));
  Dims dims = *size;
  dims.erase(1);
  dims.push_back(axes);
  op.set_dims(0, std::move(dims));
}

/// The coordinate of a pixel's centre. A lone pixel is both corners, and ONNX Runtime puts it at the last.
double centre_of(int64_t pixel, int64_t size, bool align_corners) {
  if (size == 1 && align_corners) return 1;
  return static_cast<double>(2 * pixel + !align_corners) / static_cast<double>(size - align_corners) - 1;
}

template <class T>
void fill_affine_grid(T* next, const double* matrices, const Shape& shape, const double* centres,
                      bool align_corners) {
  const int64_t axes = shape.back(), width = shape[axes];
  for (int64_t line = 0, lines = element_count(shape.slice(0, axes)); line < lines;
       ++line, next += width * axes) {
    double point[4] = {1, 1, 1, 1};  // homogeneous, from the innermost axis on
    int64_t rest = line;
    for (int64_t axis = 1; axis < axes; rest /= shape[axes - axis++])
      point[axis] = centre_of(rest % shape[axes - axis], shape[axes - axis], align_corners);
    for (int64_t row = 0; row < axes; ++row) {
      const double* factors = matrices + (rest * axes + row) * (axes + 1);
      double shift = 0;
      for (int64_t column = 1; column <= axes; ++column) shift += factors[column] * point[column];
      const double slope = factors[0];
      for (int64_t x = 0; x < width; ++x) next[x * axes + row] = static_cast<T>(slope * centres[x] + shift);
    }
  }
}

void bind_affine_grid(Binding& op) {
  const Operand theta = op.input_as(0, ElementType::f64);
  const Operand grid = op.output_as(0, op.type(0) == ElementType::f32 ? ElementType::f32 : ElementType::f64);
  const int64_t width = grid.shape[grid.rank() - 2];
  op.step([matrices = theta.ref, grid, width, table = op.temporary(ElementType::f64, {width}).ref,
           align_corners = op.node.integer("align_corners") != 0](Run& run) {
    auto* const centres = run.data<double>(table);
    for (int64_t x = 0; x < width; ++x) centres[x] = centre_of(x, width, align_corners);
    if (grid.type == ElementType::f32)
      return fill_affine_grid(run.data<float>(grid), run.data<double>(matrices), grid.shape, centres,
                              align_corners);
    fill_affine_grid(run.data<double>(grid), run.data<double>(matrices), grid.shape, centres, align_corners);
  });
}

}  // namespace

extern const Operator op_GridSample = {
    .name = "GridSample",
    .versions = "16 20 22",
    .inputs = "X:T1 grid:T2",
    .outputs = "Y:T1",
    .types = "T1=tensors T2=floats",
    .attributes =
        "align_corners:int=0 padding_mode:string=zeros mode:string=bilinear@..19 mode:string=linear@20..",
    .infer = infer_grid_sample,
    .bind = bind_grid_sample,
};

extern const Operator op_AffineGrid = {
    .name = "AffineGrid",
    .versions = "20",
    .inputs = "theta:T1 size:T2",
    .outputs = "grid:T1",
    .types = "T1=floats T2=int64",
    .attributes = "align_corners:int=0",
    .infer = infer_affine_grid,
    .bind = bind_affine_grid,
};

}  // namespace lissom
