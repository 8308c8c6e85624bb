// Loads a model and runs it: on the defaults of its inputs, at two other sets of shapes, and as at first.
#include <algorithm>
#include <cstring>

#include "graph/model.h"
#include "graph_mutator.h"
#include "lissom/session.h"
#include "odd_values.h"
#include "ops/core/operator.h"
#include "target.h"

namespace lissom::fuzz {
namespace {

Value value_of(const ValueType& type, OddValues& odd) {
  if (type.kind == ValueKind::tensor && type.element != ElementType::undefined) {
    Shape shape;
    for (size_t i = 0; type.shape && i < type.shape->size(); ++i) {
      shape.push_back((*type.shape)[i].size < 0 ? 2 : (*type.shape)[i].size);
    }
    return odd.tensor(type.element, shape);
  }
  if (!type.contained) return {};
  if (type.kind == ValueKind::map) {
    return Value::map(odd.tensor(type.element, {1}), odd.tensor(type.contained->element, {1}));
  }
  const Value item = value_of(*type.contained, odd);
  return type.kind == ValueKind::sequence ? Value::sequence({item, item}) : item;
}

/// Every axis of one size grows, so that axes which must agree still do.
std::vector<Value> grown(std::vector<Value> inputs, size_t choice, int64_t growth) {
  std::vector<int64_t> sizes;
  for (const Value& input : inputs) {
    if (input.kind() == ValueKind::tensor)
      sizes.insert(sizes.end(), input.shape().begin(), input.shape().end());
  }
  for (Value& input : inputs) {
    if (input.kind() != ValueKind::tensor || sizes.empty()) continue;
    const int64_t size = std::min<int64_t>(sizes[choice % sizes.size()], 1 << 20);
    Shape shape = input.shape();
    std::ranges::replace(shape, size, size + growth);
    input = repeated(input.tensor(), shape);
  }
  return inputs;
}

bool draws_numbers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    bool draws = node->op->traits.random;
    for_each_subgraph(*node, [&](const Graph& subgraph) { draws |= draws_numbers(subgraph); });
    return draws;
  });
}

bool identical(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return false;
  if (a.kind() == ValueKind::sequence) return std::ranges::equal(a.items(), b.items(), identical);
  if (a.kind() != ValueKind::tensor) return true;
  const Tensor &x = a.tensor(), &y = b.tensor();
  if (x.type() != y.type() || x.shape() != y.shape()) return false;
  if (x.type() == ElementType::string) {
    return std::ranges::equal(x.values<std::string_view>(), y.values<std::string_view>());
  }
  return x.size() == 0 || std::memcmp(x.data(), y.data(), x.byte_size()) == 0;
}

/// Cancels a run that takes more than a moment.
std::vector<Value> run_briefly(const Session& session, std::span<const Value> inputs) {
  const std::atomic<bool> cancel{false};
  std::vector<Value> outputs(session.outputs().size());
  session.run_into(inputs, outputs, {.cancel = &cancel, .interrupted = [] { return true; }});
  return outputs;
}

}  // namespace

void load_and_run(std::string_view input) {
  std::vector<Value> defaults;
  bool repeatable = true;
  const Options options{.threads = 1,
                        .rewrite = input.size() % 8 != 0,
                        .on_warning = [](std::string_view) {},
                        .on_stage =
                            [&](std::string_view stage, Model& model) {
                              if (stage != "resolve") return;
                              repeatable = !draws_numbers(model.graph);
                              for (const auto& each : model.input_defaults)
                                defaults.emplace_back(each->tensor);
                            },
                        .memory_limit = memory_limit};
  succeeds([&] {
    const Session session(bytes_of(input), options);
    OddValues odd(1);
    std::vector<Value> inputs;
    for (const ValueInfo& declared : session.inputs()) inputs.push_back(value_of(declared.type, odd));
    inputs.insert(inputs.end(), defaults.begin(), defaults.end());

    const std::vector<Value> first = run_briefly(session, inputs);
    succeeds([&] {
      for (const int64_t growth : {1, 2}) run_briefly(session, grown(inputs, input.size() / 8, growth));
    });
    const std::vector<Value> last = run_briefly(session, inputs);
    require(!repeatable || std::ranges::equal(first, last, identical), "earlier runs do not change a result");
  });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(load_and_run);

namespace {

std::string_view text_at(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Returns its size, or 0 if it cannot be made or does not fit.
size_t write_model(lissom::FunctionRef<std::string()> make, uint8_t* data, size_t room) {
  std::string model;
  if (!lissom::fuzz::succeeds([&] { model = make(); }) || model.size() > room) return 0;
  std::memcpy(data, model.data(), model.size());
  return model.size();
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const auto mutate = [&] { return lissom::fuzz::mutated(text_at(data, size), seed); };
  const size_t written = seed % 16 ? write_model(mutate, data, room) : 0;
  return written ? written : LLVMFuzzerMutate(data, size, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                            size_t second_size, uint8_t* data, size_t room, unsigned seed) {
  if (seed % 4) return 0;  // libFuzzer asks for one as often as for a mutation
  return write_model(
      [&] { return lissom::fuzz::chained(text_at(first, first_size), text_at(second, second_size), seed); },
      data, room);
}
