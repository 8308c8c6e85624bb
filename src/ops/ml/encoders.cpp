// Replacing each element with what a table in the attributes says of it.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/attributes/lists.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

/// CategoryMapper and the first LabelEncoder pair strings with integers, and map whichever they are given.
bool maps_both_ways(const Node& node) { return node.type == "CategoryMapper" || node.opset < 2; }

/// Of a key that repeats, ONNX Runtime takes the last if the node maps both ways, and else the first.
struct Table {
  Table(const Tensor& keys, Tensor paired, const Node& node)
      : type(key_type(keys.type())),
        positions(positions_of(keys, maps_both_ways(node))),
        values(std::move(paired)) {
    check(keys.size() == values.size(), "there are {} keys for {} values", keys.size(), values.size());
    const Attribute* given = one_of(node, "default_tensor");
    if (!given) {
      const ElementType wide = key_type(values.type());
      given = node.find_attribute(wide == ElementType::string ? "default_string"
                                  : wide == ElementType::i64  ? "default_int64"
                                                              : "default_float");
    }
    check(length_of(*given) == 1 && key_type(element_type_in(*given)) == key_type(values.type()),
          "the default must be one {}", values.type());
    const Tensor fallback = converted(attribute_tensor(*given), values.type());
    Tensor joined(values.type(), {1 + values.size()});
    std::memcpy(joined.data(), fallback.data(), fallback.byte_size());
    std::copy_n(static_cast<const std::byte*>(values.data()), values.byte_size(),
                static_cast<std::byte*>(joined.data()) + fallback.byte_size());
    values = joined.clone();
  }

  ElementType type;  // of the keys, widened
  Dictionary positions;
  Tensor values;  // after the default
};

const Attribute& encoder_values(const Node& node) {
  const Attribute& values = required_one_of(node, "values_floats values_int64s values_strings values_tensor");
  const ElementType type = element_type_in(values);
  check(type == ElementType::string || types::numbers.contains(type), "the values cannot be of type {}",
        type);
  return values;
}

struct Encoder {
  explicit Encoder(const Node& node) {
    if (!maps_both_ways(node)) {
      const Tensor keys =
          attribute_tensor(required_one_of(node, "keys_floats keys_int64s keys_strings keys_tensor"));
      check(keys.type() == ElementType::string || types::numbers.contains(keys.type()),
            "the keys cannot be of type {}", keys.type());
      forward.emplace(keys, attribute_tensor(encoder_values(node)), node);
      return;
    }
    const Attribute* names = one_of(node, "cats_strings classes_strings");
    const Tensor strings = names ? attribute_tensor(*names) : Tensor(ElementType::string, {0});
    Tensor numbers(ElementType::i64, {strings.size()});
    std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), 0);
    if (const Attribute* given = one_of(node, "cats_int64s")) numbers = attribute_tensor(*given);
    forward.emplace(strings, numbers, node);
    backward.emplace(numbers, strings, node);
  }

  std::optional<Table> forward;
  std::optional<Table> backward;
};

void infer_encoder(Inference& op) {
  const ElementType other = op.type(0) == ElementType::string ? ElementType::i64 : ElementType::string;
  op.set_type(0, maps_both_ways(op.node) ? other : element_type_in(encoder_values(op.node)));
  same_shape(op);
}

template <size_t size>
void copy_found(std::byte* out, const Table& table, std::span<const int64_t> found) {
  const auto* const values = static_cast<const std::byte*>(table.values.data());
  for (const int64_t position : found) {
    std::memcpy(out, values + (position + 1) * size, size);
    out += size;
  }
}

void bind_encoder(Binding& op) {
  std::shared_ptr<const Encoder> encoder = compiled<Encoder>(op);
  const Table* table =
      encoder->backward && op.type(0) != ElementType::string ? &*encoder->backward : &*encoder->forward;
  check(key_type(op.type(0)) == table->type, "the keys are of another type than the input");
  const int64_t count = op.strided_input(0).size();
  const size_t size = size_of(table->values.type());
  const auto copy = size == 1   ? copy_found<1>
                    : size == 2 ? copy_found<2>
                    : size == 4 ? copy_found<4>
                    : size == 8 ? copy_found<8>
                                : copy_found<16>;
  op.step([encoder = std::move(encoder), table, lasts = op.node.prepared != nullptr,
           x = op.input_as(0, table->type).ref, y = op.output(0).ref, count, size, copy,
           threads = op.threads_for(4 * static_cast<double>(count))](Run& run) {
    constexpr int64_t block = 256;
    run.parallel_ranges(threads, count, block, [&](int64_t begin, int64_t end, int) {
      for (int64_t found[block]; begin < end; begin += block) {
        const int64_t some = std::min(block, end - begin);
        table->positions.find_each(found, run.data(x) + begin * size_of(table->type), table->type, some);
        copy(run.data(y) + begin * size, *table, std::span(found, some));
      }
    });
    // A folded node has no prepared table, and its result outlives this step's.
    if (lasts || table->values.type() != ElementType::string) return;
    for (std::string_view& text : std::span(run.data<std::string_view>(y), count)) text = run.keep_text(text);
  });
}

const Attribute& categories_of(const Node& node) { return required_one_of(node, "cats_int64s cats_strings"); }

struct Categories : Dictionary {
  explicit Categories(const Node& node) : Dictionary(positions_of(attribute_tensor(categories_of(node)))) {}
};

void infer_one_hot(Inference& op) {
  const Attribute& categories = categories_of(op.node);
  check((op.type(0) == ElementType::string) == (element_type_in(categories) == ElementType::string),
        "the categories are of type {}", element_type_in(categories));
  Dims dims = op.dims(0);
  dims.push_back(length_of(categories));
  op.set_dims(0, std::move(dims));
}

void bind_one_hot(Binding& op) {
  const Operand x = op.input_as(0, element_type_in(categories_of(op.node)));
  const bool reals = types::floats.contains(op.type(0));
  op.step([categories = compiled<Categories>(op), x = x.ref, type = x.type, count = x.size(), reals,
           numbers = reals ? op.input_as(0, ElementType::f64).ref : Ref(), y = op.output(0).ref,
           width = op.output_shape(0).back(), allows_unknown = op.node.integer("zeros") != 0](Run& run) {
    std::memset(run.data(y), 0, count * width * sizeof(float));
    for (int64_t i = 0; i < count; ++i) {
      const bool missing = reals && std::isnan(run.data<double>(numbers)[i]);
      const int64_t found = missing ? Dictionary::absent : categories->find(key_at(run.data(x), type, i));
      check(allows_unknown || found != Dictionary::absent, "element {} is in no category", i);
      if (found != Dictionary::absent) run.data<float>(y)[i * width + found] = 1;
    }
  });
}

}  // namespace

extern const Operator op_ml_LabelEncoder = {
    .name = "LabelEncoder",
    .domain = ml_domain,
    .versions = "1 2 4",
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=string|int64@..1 T1=string|numbers@2.. T2=string|numbers",
    .attributes =
        "classes_strings:strings?@..1 default_float:float=-0@2.. default_int64:int=-1 "
        "default_string:string=_Unused default_tensor:tensor?@4.. keys_floats:floats?@2.. "
        "keys_int64s:ints?@2.. "
        "keys_strings:strings?@2.. keys_tensor:tensor?@4.. values_floats:floats?@2.. values_int64s:ints?@2.. "
        "values_strings:strings?@2.. values_tensor:tensor?@4..",
    .infer = infer_encoder,
    .bind = bind_encoder,
    .prepare = prepare_as<Encoder>,
};

extern const Operator op_ml_CategoryMapper = {
    .name = "CategoryMapper",
    .domain = ml_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=string|int64 T2=string|int64",
    .attributes =
        "cats_int64s:ints? cats_strings:strings? default_int64:int=-1 default_string:string=_Unused",
    .infer = infer_encoder,
    .bind = bind_encoder,
    .prepare = prepare_as<Encoder>,
};

extern const Operator op_ml_OneHotEncoder = {
    .name = "OneHotEncoder",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:float",
    .types = "T=string|int64|int32|float|double",
    .attributes = "cats_int64s:ints? cats_strings:strings? zeros:int=1",
    .infer = infer_one_hot,
    .bind = bind_one_hot,
    .prepare = prepare_as<Categories>,
};

}  // namespace lissom
