// Random tensors, and Dropout. A seeded node gives the same sequence of results in every session.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"
#include "base/random_seed.h"
#include "base/threads/mutex.h"
#include "base/types/element_traits.h"
#include "ops/core/preparation.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

using enum ElementType;

/// The numbers of std::mt19937, which branches on a random bit for each when it is compiled for size.
class MersenneTwister {
 public:
  explicit MersenneTwister(uint32_t seed) {
    for (uint32_t i = 0; i < size; seed = 1812433253 * (seed ^ seed >> 30) + ++i) state_[i] = seed;
  }

  uint32_t operator()() {
    const uint32_t i = next_;
    next_ = i + 1 < size ? i + 1 : 0;
    const uint32_t joined = (state_[i] & 0x80000000) | (state_[next_] & 0x7fffffff);
    const uint32_t distant = state_[i < size - distance ? i + distance : i + distance - size];
    uint32_t x = state_[i] = distant ^ joined >> 1 ^ ((0 - (joined & 1)) & 0x9908b0df);
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680;
    x ^= x << 15 & 0xefc60000;
    return x ^ x >> 18;
  }

 private:
  static constexpr uint32_t size = 624, distance = 397;

  uint32_t state_[size];
  uint32_t next_ = 0;
};

/// A node's Mersenne Twister, which all its runs share.
class RandomStream {
 public:
  explicit RandomStream(const Node& node) : engine_(seed_of(node)) {}

  /// Fills f32 or f64 elements with values from [0, 1). The doubles are those of numpy's RandomState.
  void fill_uniform(void* values, ElementType type, int64_t count) const {
    const std::lock_guard lock(mutex_);
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t high = engine_();
      if (type == f32) {
        static_cast<float*>(values)[i] = static_cast<float>(high >> 8) * 0x1p-24f;
      } else {
        static_cast<double*>(values)[i] = (high >> 5) * 0x1p-27 + (engine_() >> 6) * 0x1p-53;
      }
    }
  }

 private:
  uint32_t seed_of(const Node& node) const {
    if (const Attribute* seed = node.find_attribute("seed")) {
      if (seed->kind() == AttributeKind::integer) return static_cast<uint32_t>(node.integer("seed"));
      return std::bit_cast<uint32_t>(node.real("seed"));
    }
    if (uint64_t seed = random_seed) {
      for (const Edge* output : node.outputs) {  // whose names tell the nodes apart
        for (const char letter : output ? std::string_view(output->name) : "")
          seed = mix(seed, static_cast<uint8_t>(letter));
      }
      return static_cast<uint32_t>(seed);
    }
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    return static_cast<uint32_t>(mix(static_cast<uint64_t>(now), reinterpret_cast<uintptr_t>(this)));
  }

  mutable Mutex mutex_;
  mutable MersenneTwister engine_;
};

std::shared_ptr<const void> prepare_stream(Preparation& preparation) {
  return std::make_shared<RandomStream>(preparation.node);
}

/// New values from [0, 1) on every run, in f32 or f64.
Operand uniform(Binding& binding, ElementType type, Shape shape) {
  std::shared_ptr<const void> stream = binding.node.prepared;
  if (!stream) stream = std::make_shared<RandomStream>(binding.node);
  Operand values = binding.temporary(type, std::move(shape));
  binding.step([stream, type, target = values.ref, count = values.size()](Run& run) {
    static_cast<const RandomStream*>(stream.get())->fill_uniform(run.data(target), type, count);
  });
  return values;
}

/// The shape and type come from attributes, or else from the input.
void infer_random(Inference& op) {
  op.set_type(0, op.node.has("dtype") ? element_type_from(op.node.integer("dtype")) : op.type(0));
  if (op.has_input(0)) return same_shape(op);
  element_count(op.node.integers("shape"));  // checks it
  op.set_dims(0, to_dims(op.node.integers("shape")));
}

void bind_uniform(Binding& binding) {
  Program program(binding);
  const double low = binding.node.real("low");
  const Term unit =
      program.read(uniform(binding, lane_type(binding.output_type(0)), binding.output_shape(0)));
  program.write_output(0, unit * (binding.node.real("high") - low) + low);
}

/// Box and Muller's method: a radius and an angle make two independent values.
void bind_normal(Binding& binding) {
  const ElementType type = lane_type(binding.output_type(0));
  const Shape shape = binding.output_shape(0);
  const int64_t count = element_count(shape);
  const Operand pairs = uniform(binding, type, {2, ceil_div(count, 2)});
  Program program(binding);
  const Term nonzero = program.read(pairs.selected(0, 0)) * -1.0 + 1.0;
  const Term radius = apply(Unary::sqrt, apply(Unary::log, nonzero) * -2.0);
  const Tensor phases = converted(Tensor::of<double>({2, 1}, {0, std::numbers::pi / 2}), type);
  const Term angle =
      program.read(pairs.selected(0, 1)) * (2 * std::numbers::pi) + program.read(binding.constant(phases));
  const Term cosine = apply(Unary::cos, angle);
  const Operand normal =
      program.evaluate(radius * cosine * binding.node.real("scale") + binding.node.real("mean"));
  program.write_output(0, program.read(Operand(type, shape, binding.arranged(normal).ref)));
}

void bind_bernoulli(Binding& binding) {
  Program program(binding);
  const Term chance = program.input(0);
  program.write_output(
      0, compare(Comparison::less, program.read(uniform(binding, chance.type(), binding.shape(0))), chance));
}

void infer_multinomial(Inference& op) {
  const int64_t samples = op.node.integer("sample_size");
  check(op.rank(0) == 2 && may_be_at_most(1, op.dims(0)[1]), "the input must be [batch, classes], not {}",
        op.dims(0));
  check(samples >= 0, "sample_size is {}", samples);
  op.set_type(0, element_type_from(op.node.integer("dtype")));
  op.set_dims(0, {op.dims(0)[0], samples});
}

void bind_multinomial(Binding& binding) {
  const Shape shape = binding.output_shape(0);
  const Operand chances = binding.call("Softmax", {binding.input_as(0, f64)});
  const Operand bounds = binding.arranged(binding.call("CumSum", {chances, binding.scalar(1, i64)}));
  const Operand draws = uniform(binding, f64, shape);
  binding.step([bounds = bounds.ref, draws = draws.ref, chosen = binding.output_as(0, i64).ref,
                count = draws.size(), samples = shape[1], classes = binding.shape(0)[1]](Run& run) {
    for (int64_t i = 0; i < count; ++i) {
      const double* row = run.data<double>(bounds) + i / samples * classes;
      const double draw = run.data<double>(draws)[i] * row[classes - 1];
      run.data<int64_t>(chosen)[i] = std::upper_bound(row, row + classes - 1, draw) - row;
    }
  });
}

/// The share of elements to drop: 0 outside training. Nothing if it is not known yet.
std::optional<double> dropout_ratio(Inference& op) {
  const std::optional<int64_t> training = op.has_input(2) ? op.read_integer(2) : 0;
  if (training == 0) return 0;
  const auto ratio = op.has_input(1) ? op.read_reals(1) : std::vector{0.5};
  if (!training || !ratio) return std::nullopt;
  check(ratio->size() == 1 && ratio->front() >= 0 && ratio->front() < 1,
        "ratio must be one number from 0 to below 1");
  return ratio->front();
}

void infer_dropout(Inference& op) {
  dropout_ratio(op);
  same_shape(op);
  op.set_dims(1, op.dims(0));
}

void bind_dropout(Binding& binding) {
  const double ratio = dropout_ratio(binding).value();
  Program program(binding);
  if (ratio == 0) {
    const bool keeps =
        binding.node.opset >= 12;  // before, ONNX left the mask open, and ONNX Runtime clears it
    if (binding.has_output(1)) program.write_output(1, program.constant(keeps, binding.output_type(1)));
    return binding.set_output(0, binding.strided_input(0));
  }
  const Term draws = program.read(uniform(binding, f64, binding.shape(0)));
  const Operand kept = program.evaluate(compare(Comparison::less_or_equal, number(ratio, draws), draws));
  binding.set_output(1, kept);
  const Term x = program.input(0);
  program.write_output(0, x * program.convert(program.read(kept), x.type()) * (1 / (1 - ratio)));
}

constexpr Operator generator(const char* name, const char* attributes, void bind(Binding&), bool like) {
  return {.name = name,
          .versions = "1 22",
          .inputs = like ? "input:T1" : "",
          .outputs = like ? "output:T2" : "output:T",
          .types = like ? "T1=tensors T2=floats" : "T=floats",
          .attributes = attributes,
          .infer = infer_random,
          .bind = bind,
          .prepare = prepare_stream,
          .traits = {.random = true}};
}

}  // namespace

extern const Operator op_RandomNormal = generator(
    "RandomNormal", "shape:ints dtype:int=1 mean:float=0 scale:float=1 seed:float?", bind_normal, false);
extern const Operator op_RandomNormalLike =
    generator("RandomNormalLike", "dtype:int? mean:float=0 scale:float=1 seed:float?", bind_normal, true);
extern const Operator op_RandomUniform = generator(
    "RandomUniform", "shape:ints dtype:int=1 low:float=0 high:float=1 seed:float?", bind_uniform, false);
extern const Operator op_RandomUniformLike =
    generator("RandomUniformLike", "dtype:int? low:float=0 high:float=1 seed:float?", bind_uniform, true);

extern const Operator op_Bernoulli = {
    .name = "Bernoulli",
    .versions = "15 22",
    .inputs = "input:T1",
    .outputs = "output:T2",
    .types = "T1=floats T2=numbers|bool",
    .attributes = "dtype:int? seed:float?",
    .infer = infer_random,
    .bind = bind_bernoulli,
    .prepare = prepare_stream,
    .traits = {.random = true},
};

extern const Operator op_Multinomial = {
    .name = "Multinomial",
    .versions = "7 22",
    .inputs = "input:T1",
    .outputs = "output:T2",
    .types = "T1=floats T2=int32|int64",
    .attributes = "dtype:int=6 sample_size:int=1 seed:float?",
    .infer = infer_multinomial,
    .bind = bind_multinomial,
    .prepare = prepare_stream,
    .calls = "Softmax CumSum",
    .traits = {.random = true},
};

extern const Operator op_Dropout = {
    .name = "Dropout",
    .versions = "1 6 7 10 12 13 22",
    .inputs = "data:T ratio:T1?@12.. training_mode:T2?@12..",
    .outputs = "output:T mask:T?@..9 mask:T1?@10..11 mask:T2?@12..",
    .types = "T=floats|narrow_floats T1=bool@10..11 T1=floats|narrow_floats@12.. T2=bool@12..",
    .attributes = "ratio:float=0.5@..11 seed:int?@12..",
    .infer = infer_dropout,
    .bind = bind_dropout,
    .prepare = prepare_stream,
    .traits = {.random = true},
};

}  // namespace lissom
