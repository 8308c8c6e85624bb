// Between maps and tensors.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/arithmetic.h"
#include "base/memory/allocation.h"
#include "ops/core/attributes/choice.h"
#include "ops/elementwise/number_text.h"
#include "ops/ml/scores.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

void infer_zip(Inference& op) {
  const Dim scores = feature_matrix(op)[1];
  const int64_t labels = length_of(class_labels(op.node));
  check(may_equal(scores, labels), "there are {} labels for {} scores", labels, scores);
}

void bind_zip(Binding& op) {
  const Tensor listed = attribute_tensor(class_labels(op.node));
  const Shape order = key_order(listed);
  op.step([labels = picked(listed, order), order,
           in_order = std::ssize(order) == listed.size() && std::ranges::is_sorted(order),
           x = feature_rows(op, ElementType::f32), y = op.dynamic_output(0)](Run& run) {
    // With tables of their own, the maps need not be copied one by one for the caller.
    const Tensor keys = labels.clone();
    const Tensor scores = in_order ? run.value(x).tensor().clone() : picked(run.value(x).tensor(), order);
    require_memory(checked_multiply(x.shape[0], sizeof(Value)));
    std::vector<Value> maps(x.shape[0]);
    const float* row = scores.values<float>().data();
    for (Value& map : maps) {
      map = Value::map(keys, Tensor::view(x.type, labels.shape(), row, scores.owner()));
      row += labels.size();
    }
    run.set_value(y, Value::sequence(std::move(maps)));
  });
}

/// A row of zeros or of `padding`, with each value at its place, unless that is negative.
Tensor scattered(const Tensor& values, int64_t width, std::string_view padding,
                 FunctionRef<int64_t(int64_t)> place_of) {
  Tensor row(values.type(), {1, width});
  const size_t size = size_of(values.type());
  if (values.type() == ElementType::string) {
    std::ranges::fill(row.values<std::string_view>(), padding);
  } else {
    std::memset(row.data(), 0, row.byte_size());
  }
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t place = place_of(i);
    if (place < 0) continue;
    std::memcpy(static_cast<std::byte*>(row.data()) + place * size,
                static_cast<const std::byte*>(values.data()) + i * size, size);
  }
  return values.type() == ElementType::string ? row.clone() : row;
}

struct Vocabulary {
  explicit Vocabulary(const Node& node)
      : words(required_one_of(node, "int64_vocabulary string_vocabulary")),
        positions(positions_of(attribute_tensor(words))) {
    if (positions.size() == length_of(words)) return;
    const Tensor listed = attribute_tensor(words);
    for (int64_t i = 0; i < listed.size(); ++i)
      sources.push_back(positions.find(key_at(listed.data(), listed.type(), i)));
  }

  const Attribute& words;
  Dictionary positions;
  Shape sources;  // only if words repeat: the position that each takes its value from
};

void bind_dict_vectorizer(Binding& op) {
  op.step([vocabulary = compiled<Vocabulary>(op), x = op.input(0), y = op.dynamic_output(0)](Run& run) {
    const Value map = run.value(x);
    const Tensor& keys = map.map_keys();
    const ElementType type = element_type_in(vocabulary->words);
    check(keys.type() == type, "the keys are of type {}, but the vocabulary of {}", keys.type(), type);
    const Tensor row = scattered(map.map_values(), length_of(vocabulary->words), "", [&](int64_t i) {
      return vocabulary->positions.find(key_at(keys.data(), type, i));
    });
    run.set_value(y, vocabulary->sources.empty() ? row : picked(row, vocabulary->sources));
  });
}

/// As Cast does, but text has six decimals.
Tensor cast(Run& run, const Tensor& values, ElementType type) {
  if (values.type() == type || (values.type() != ElementType::string && type != ElementType::string))
    return converted(values, type);
  Tensor result(type, values.shape());
  for (int64_t i = 0; i < values.size(); ++i) {
    if (type == ElementType::string) {
      char text[64];
      std::snprintf(text, sizeof text, "%f", static_cast<double>(values.values<float>()[i]));
      result.values<std::string_view>()[i] = run.keep_text(text);
    } else {
      parse_number(static_cast<std::byte*>(result.data()) + i * size_of(type), type,
                   values.values<std::string_view>()[i], {});
    }
  }
  return result;
}

void bind_cast(Binding& op) {
  constexpr ElementType targets[] = {ElementType::f32, ElementType::string, ElementType::i64};
  op.step([type = targets[choice_index(op.node, "cast_to", "TO_FLOAT TO_STRING TO_INT64")],
           sparse = choice_index(op.node, "map_form", "DENSE SPARSE") == 1,
           limit = op.node.integer("max_map"), x = op.input(0), y = op.dynamic_output(0)](Run& run) {
    const Value map = run.value(x);
    const std::span<const int64_t> keys = map.map_keys().values<int64_t>();
    constexpr std::string_view padding = "0.f";  // ONNX Runtime's
    Shape order(keys);
    if (!sparse && !std::ranges::is_sorted(order)) std::ranges::sort(order);
    run.set_value(y, scattered(cast(run, map.map_values(), type), sparse ? limit : std::ssize(keys), padding,
                               [&](int64_t i) -> int64_t {
                                 if (!sparse && order[i] == keys[i] && (i == 0 || order[i - 1] < keys[i]))
                                   return i;
                                 if (!sparse) return std::ranges::lower_bound(order, keys[i]) - order.begin();
                                 check(keys[i] >= 0, "the key {} is no position", keys[i]);
                                 return keys[i] < limit ? keys[i] : -1;
                               }));
  });
}

}  // namespace

extern const Operator op_ml_ZipMap = {
    .name = "ZipMap",
    .domain = ml_domain,
    .inputs = "X:float",
    .outputs = "Z:T",
    .types = "T=sequences",
    .attributes = "classlabels_int64s:ints? classlabels_strings:strings?",
    .infer = infer_zip,
    .bind = bind_zip,
};

extern const Operator op_ml_DictVectorizer = {
    .name = "DictVectorizer",
    .domain = ml_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=maps T2=int64|float|double|string",
    .attributes = "int64_vocabulary:ints? string_vocabulary:strings?",
    .bind = bind_dict_vectorizer,
    .prepare = prepare_as<Vocabulary>,
};

extern const Operator op_ml_CastMap = {
    .name = "CastMap",
    .domain = ml_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=maps T2=string|float|int64",
    .attributes = "cast_to:string=TO_FLOAT map_form:string=DENSE max_map:int=1",
    .bind = bind_cast,
};

}  // namespace lissom
