// Preparing numeric features, which lie along the last axis.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/core/attributes/choice.h"
#include "ops/core/attributes/lists.h"
#include "ops/elementwise/formula.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

/// Checks that an attribute has one value for all the features, or one for each.
void check_per_feature(Inference& op, const Attribute* attribute) {
  if (!attribute || length_of(*attribute) == 1) return;
  const Dim features = op.rank(0) ? op.dims(0).back() : 1;
  const int64_t length = length_of(*attribute);
  check(may_equal(features, length) || (op.rank(0) > 2 && may_equal(op.dims(0)[1], length)),
        "{} has {} entries for {} features", attribute->name, length, features);
}

/// ONNX Runtime takes the second axis for the features', and repeats the values over the elements in their
/// order. If they do not suit it, an Imputer's first value serves all.
Term per_feature(Binding& op, Term like, const Attribute& attribute) {
  const Shape shape = op.strided_input(0).shape;
  const Operand values = op.constant(converted(attribute_tensor(attribute), like.type()));
  const int64_t length = values.size();
  const int64_t features = shape.empty() ? 1 : shape[std::min<size_t>(shape.size() - 1, 1)];
  if (length == 1 || (length != features && op.node.type == "Imputer"))
    return like.program->read(op.reshaped(values, {length}).selected(0, 0));
  if (length == shape.back()) return like.program->read(values);
  const Operand repeated = values.expanded(Shape{element_count(shape.from(2)), length});
  return like.program->read(op.reshaped(op.arranged(repeated), shape.from(1)));
}

/// The first input as f32 if it is that, and else as f64.
Term real_input(Binding& op, Program& program) {
  return program.convert(program.input(0),
                         op.type(0) == ElementType::f32 ? ElementType::f32 : ElementType::f64);
}

void bind_binarizer(Binding& op) {
  Program program(op);
  const Term x = real_input(op, program);
  program.write_output(0, compare(Comparison::less, number(op.node.real("threshold"), x), x));
}

void infer_scaler(Inference& op) {
  for (const char* name : {"offset", "scale"}) check_per_feature(op, one_of(op.node, name));
  same_shape(op);
}

void bind_scaler(Binding& op) {
  Program program(op);
  Term x = real_input(op, program);
  if (const Attribute* offset = one_of(op.node, "offset")) x = x - per_feature(op, x, *offset);
  if (const Attribute* scale = one_of(op.node, "scale")) x = x * per_feature(op, x, *scale);
  program.write_output(0, x);
}

const Attribute& imputed_values(const Node& node) {
  return required_one_of(node, "imputed_value_floats imputed_value_int64s");
}

void infer_imputer(Inference& op) {
  imputed_values(op.node);
  same_shape(op);
}

void bind_imputer(Binding& op) {
  Program program(op);
  const Term x = program.input(0);
  const Term imputed = per_feature(op, x, imputed_values(op.node));
  const bool reals = element_type_in(imputed_values(op.node)) == ElementType::f32;
  if (reals && std::isnan(op.node.real("replaced_value_float")))
    return program.write_output(0, select(compare(Comparison::equal, x, x), x, imputed));
  const Term replaced =
      per_feature(op, x, *op.node.find_attribute(reals ? "replaced_value_float" : "replaced_value_int64"));
  program.write_output(0, select(compare(Comparison::equal, x, replaced), imputed, x));
}

enum class Norm { greatest, absolute, euclidean };

using NumberPair = double __attribute__((vector_size(16)));

[[gnu::always_inline]] inline NumberPair pair_at(const double* numbers) {
  NumberPair pair;
  std::memcpy(&pair, numbers, sizeof pair);
  return pair;
}

/// The greatest passes over NaN.
template <Norm norm>
double norm_of(const double* row, int64_t length) {
  const auto add = [](NumberPair sum, NumberPair x) __attribute__((always_inline)) {
    if constexpr (norm == Norm::greatest) return x > sum ? x : sum;
    return sum + (norm == Norm::euclidean ? x * x : x > -x ? x : -x);
  };
  constexpr double none = norm == Norm::greatest ? std::numeric_limits<float>::lowest() : 0;
  NumberPair low = {none, none}, high = low;
  int64_t i = 0;
  for (; i + 4 <= length; i += 4) low = add(low, pair_at(row + i)), high = add(high, pair_at(row + i + 2));
  for (; i < length; ++i) low = add(low, NumberPair{row[i], none});
  if (norm == Norm::greatest) return std::max(std::max(low[0], low[1]), std::max(high[0], high[1]));
  const double sum = (low[0] + low[1]) + (high[0] + high[1]);
  return norm == Norm::euclidean ? std::sqrt(sum) : sum;
}

void bind_normalizer(Binding& op) {
  constexpr decltype(&norm_of<Norm::greatest>) norms[] = {norm_of<Norm::greatest>, norm_of<Norm::absolute>,
                                                          norm_of<Norm::euclidean>};
  const Operand x = op.input_as(0, ElementType::f64);
  op.step([x = x.ref, y = op.output(0).ref, size = x.size(), length = x.rank() ? x.shape.back() : 1,
           norm = norms[choice_index(op.node, "norm", "MAX L1 L2")]](Run& run) {
    using FloatPair = float __attribute__((vector_size(8)));
    for (int64_t start = 0, count = length; start < size; start += count) {
      const double* const row = run.data<double>(x) + start;
      float* const out = run.data<float>(y) + start;
      const double found = norm(row, count), divisor = found == 0 ? 1 : found;
      int64_t i = 0;
      // The reciprocal's error is far below a float's, where it has one.
      if (const double factor = 1 / divisor; std::isnormal(factor)) {
        for (; i + 2 <= count; i += 2) {
          const FloatPair shares = __builtin_convertvector(pair_at(row + i) * factor, FloatPair);
          std::memcpy(out + i, &shares, sizeof shares);
        }
      }
      for (; i < count; ++i) out[i] = static_cast<float>(row[i] / divisor);
    }
  });
}

void infer_extractor(Inference& op) {
  Dims dims = op.dims(0);
  check(!dims.empty(), "the features need an axis");
  dims.back() = product(op.dims(1));
  if (dims.size() == 1) dims.insert(0, 1);
  op.set_dims(0, std::move(dims));
}

void bind_extractor(Binding& op) {
  const Operand indices = op.reshaped(op.strided_input(1), {op.strided_input(1).size()});
  op.set_output(0,
                op.reshaped(op.call("Gather", {op.input(0), indices}, {{"axis", -1}}), op.output_shape(0)));
}

/// An input as rows and features.
Dims vectorizer_input(Inference& op, size_t input) {
  const Dims& dims = op.dims(input);
  return dims.size() < 2 ? Dims{1, product(dims)} : Dims{dims[0], product(dims.from(1))};
}

/// An input is cut or padded with zeros to its width.
Dim vectorizer_width(Inference& op, size_t input) {
  const std::span<const int64_t> widths = op.node.integers("inputdimensions");
  if (widths.empty()) return vectorizer_input(op, input)[1];
  check(widths.size() == op.input_count() && widths[input] >= 0, "inputdimensions {} does not suit {} inputs",
        widths, op.input_count());
  return widths[input];
}

void infer_vectorizer(Inference& op) {
  Dims dims{vectorizer_input(op, 0)[0], 0};
  for (size_t i = 0; i < op.input_count(); ++i)
    dims = {merge(dims[0], vectorizer_input(op, i)[0], "the inputs' rows"),
            dims[1] + vectorizer_width(op, i)};
  op.set_dims(0, std::move(dims));
}

void bind_vectorizer(Binding& op) {
  const Operand y = op.output(0);
  CopyBatch batch;
  int64_t start = 0;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const Operand x(y.type, *to_numbers(vectorizer_input(op, i)), op.input_as(i, y.type).ref);
    const int64_t width = vectorizer_width(op, i).value(), taken = std::min(width, x.shape[1]);
    batch.add(y.sliced(1, start, taken), x.sliced(1, 0, taken));
    batch.add(y.sliced(1, start + taken, width - taken), zero_of(op, y.type));
    start += width;
  }
  batch.emit(op);
}

constexpr const char* feature_types = "T=float|double|int64|int32";

}  // namespace

extern const Operator op_ml_Binarizer = {
    .name = "Binarizer",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = feature_types,
    .attributes = "threshold:float=0",
    .infer = same_shape,
    .bind = bind_binarizer,
};

extern const Operator op_ml_Scaler = {
    .name = "Scaler",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:float",
    .types = feature_types,
    .attributes = "offset:floats? scale:floats?",
    .infer = infer_scaler,
    .bind = bind_scaler,
};

extern const Operator op_ml_Imputer = {
    .name = "Imputer",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = feature_types,
    .attributes =
        "imputed_value_floats:floats? imputed_value_int64s:ints? replaced_value_float:float=0 "
        "replaced_value_int64:int=0",
    .infer = infer_imputer,
    .bind = bind_imputer,
};

extern const Operator op_ml_Normalizer = {
    .name = "Normalizer",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:float",
    .types = feature_types,
    .attributes = "norm:string=MAX",
    .infer = same_shape,
    .bind = bind_normalizer,
};

extern const Operator op_ml_ArrayFeatureExtractor = {
    .name = "ArrayFeatureExtractor",
    .domain = ml_domain,
    .inputs = "X:T Y:int64",
    .outputs = "Z:T",
    .types = "T=tensors",
    .infer = infer_extractor,
    .bind = bind_extractor,
    .calls = "Gather",
};

extern const Operator op_ml_FeatureVectorizer = {
    .name = "FeatureVectorizer",
    .domain = ml_domain,
    .inputs = "X:T1+",
    .outputs = "Y:float",
    .types = "T1~float|double|int64|int32",
    .attributes = "inputdimensions:ints?",
    .infer = infer_vectorizer,
    .bind = bind_vectorizer,
};

}  // namespace lissom
