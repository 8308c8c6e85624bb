// GridSample, and AffineGrid, which makes grids for it.
#include <cmath>
#include <cstring>

#include "ops/core/attributes/choice.h"
#include "ops/image/interpolation.h"

namespace lissom {
namespace {

enum class Padding { zeros, border, reflection };

struct Sampling {
  explicit Sampling(const Inference& op)
      : interpolation(interpolation_of(op.node)),
        padding(choice<Padding>(op.node, "padding_mode", "zeros border reflection")),
        align_corners(op.node.integer("align_corners") != 0),
        single_precision(op.type(1) != ElementType::f64) {}

  /// The taps along an axis for a coordinate of the grid. Each position occurs once.
  std::span<const Sample> taps(Sample (&storage)[4], double coordinate, int64_t size) const;

  Interpolation interpolation;
  Padding padding;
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
      if (padding == Padding::zeros) continue;
      if (padding == Padding::reflection && size > 1) {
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
}

void bind_grid_sample(Binding& op) {
  const Sampling sampling(op);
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

void bind_affine_grid(Binding& op) {
  const Operand theta = op.input_as(0, ElementType::f64);
  const Operand grid = op.output_as(0, ElementType::f64);
  op.step([matrices = theta.ref, grid, align_corners = op.node.integer("align_corners") != 0](Run& run) {
    const int64_t axes = grid.shape.back();
    double* next = run.data<double>(grid);
    for (int64_t pixel = 0, pixels = grid.size() / axes; pixel < pixels; ++pixel) {
      double point[4] = {1, 1, 1, 1};  // homogeneous, from the innermost axis on
      int64_t rest = pixel;
      for (int64_t axis = 0; axis < axes; ++axis) {
        const int64_t size = grid.shape[axes - axis];
        // A lone pixel is both corners. ONNX Runtime puts it at the last.
        if (size > 1 || !align_corners)
          point[axis] = static_cast<double>(2 * (rest % size) + !align_corners) /
                            static_cast<double>(size - align_corners) -
                        1;
        rest /= size;
      }
      const double* factor = run.data<double>(matrices) + rest * axes * (axes + 1);
      for (int64_t row = 0; row < axes; ++row, ++next) {
        *next = 0;
        for (int64_t column = 0; column <= axes; ++column) *next += *factor++ * point[column];
      }
    }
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
