// Turns the strings of an Operator into a Schema.
#include <algorithm>
#include <unordered_map>

#include "base/check.h"
#include "base/function.h"
#include "base/threads/mutex.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

struct TypeClass {
  char name[18];
  TypeSet members;
};

constexpr TypeClass type_classes[] = {
    {"floats", types::floats},
    {"narrow_floats", types::narrow_floats},
    {"signed_integers", types::signed_integers},
    {"unsigned_integers", types::unsigned_integers},
    {"narrow_integers", types::narrow_integers},
    {"integers", types::integers},
    {"numbers", types::numbers},
    {"tensors", types::all},
};

int parse_int(std::string_view text) { return static_cast<int>(parse_decimal(text)); }

/// Visits the words that hold at an opset, without their "@" suffixes.
void for_each_word(std::string_view text, int opset, FunctionRef<void(std::string_view)> visit) {
  while (!text.empty()) {
    std::string_view range = take_until(text, ' ');
    const std::string_view word = take_until(range, '@');
    const size_t dots = range.find("..");
    const std::string_view first = range.substr(0, dots);
    const std::string_view last = dots == std::string_view::npos ? range : range.substr(dots + 2);
    if (!word.empty() && opset >= parse_int(first) && (last.empty() || opset <= parse_int(last))) visit(word);
  }
}

TypeSet types_named(std::string_view name) {
  for (const TypeClass& type_class : type_classes) {
    if (name == type_class.name) return type_class.members;
  }
  for (int number = 1; number < element_type_count; ++number) {
    if (name == name_of(element_type_from(number))) return {element_type_from(number)};
  }
  fail(ErrorCode::fail, "a schema names the unknown type '{}'", name);
}

TypeConstraint parse_constraint(std::string_view name, std::string_view set, bool uniform) {
  TypeConstraint constraint{.name = name, .uniform = uniform};
  while (!set.empty()) {
    const std::string_view member = take_until(set, '|');
    const bool any = member == "any";
    constraint.sequences |= any || member == "sequences";
    constraint.maps |= any || member == "maps";
    constraint.optionals |= any || member == "optionals";
    constraint.sparse |= any || member == "sparse";
    if (!has_word("sequences maps optionals sparse", member)) {
      constraint.tensors = constraint.tensors | (any ? types::all : types_named(member));
    }
  }
  return constraint;
}

Parameter parse_parameter(std::string_view word, std::vector<TypeConstraint>& constraints) {
  Parameter parameter{.name = take_until(word, ':')};
  parameter.optional = word.ends_with('?') || word.ends_with('*');
  parameter.variadic = word.ends_with('+') || word.ends_with('*');
  if (parameter.optional || parameter.variadic) word.remove_suffix(1);
  parameter.constraint = std::ranges::find(constraints, word, &TypeConstraint::name) - constraints.begin();
  if (parameter.constraint == constraints.size()) constraints.push_back(parse_constraint(word, word, false));
  return parameter;
}

template <class T>
T parse_item(std::string_view text) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string(text);
  } else {
    return static_cast<T>(parse_decimal(text));
  }
}

template <class T>
std::vector<T> parse_items(std::string_view text) {
  std::vector<T> items;
  while (!text.empty()) items.push_back(parse_item<T>(take_until(text, ',')));
  return items;
}

Attribute::Content parse_default(AttributeKind kind, std::string_view text) {
  switch (kind) {
    case AttributeKind::integer: return parse_item<int64_t>(text);
    case AttributeKind::real: return parse_item<float>(text);
    case AttributeKind::integers: return parse_items<int64_t>(text);
    case AttributeKind::reals: return parse_items<float>(text);
    case AttributeKind::texts: return parse_items<std::string>(text);
    default: return parse_item<std::string>(text);
  }
}

AttributeRule parse_attribute(std::string_view word) {
  AttributeRule rule{.name = take_until(word, ':')};
  const bool has_default = word.find('=') != std::string_view::npos;
  rule.required = !has_default && !word.ends_with('?');
  const std::string_view kind = take_until(word, has_default ? '=' : '?');
  rule.is_flag = kind == "flag";
  while (!rule.is_flag && name_of(rule.kind) != kind) {
    if (rule.kind == AttributeKind::type) fail(ErrorCode::fail, "a schema names the unknown kind '{}'", kind);
    rule.kind = static_cast<AttributeKind>(static_cast<int>(rule.kind) + 1);
  }
  if (has_default) rule.default_value.emplace(rule.name, parse_default(rule.kind, word)).is_default = true;
  return rule;
}

void mark_narrow_input(std::string_view word, Schema& schema) {
  const auto named = [](std::vector<Parameter>& parameters, std::string_view name) {
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    if (found == parameters.end()) fail(ErrorCode::fail, "a schema marks the unknown parameter '{}'", name);
    return found;
  };
  std::string_view condition = take_until(word, '>');
  const auto input = named(schema.inputs, take_until(condition, ':'));
  input->stays_narrow = condition == "constant" ? StaysNarrow::if_constant : StaysNarrow::always;
  if (!word.empty()) named(schema.outputs, word)->state_input = input - schema.inputs.begin();
}

Schema parse_schema(const Operator& op, int opset) {
  Schema schema;
  for_each_word(op.versions, opset, [&](std::string_view word) {
    if (parse_int(word) <= opset) schema.since = parse_int(word);
  });
  for_each_word(op.types, opset, [&](std::string_view word) {
    const bool uniform = word.find('=') != std::string_view::npos;
    const std::string_view name = take_until(word, uniform ? '=' : '~');
    schema.constraints.push_back(parse_constraint(name, word, uniform));
  });
  for_each_word(op.inputs, opset, [&](std::string_view word) {
    schema.inputs.push_back(parse_parameter(word, schema.constraints));
  });
  for_each_word(op.outputs, opset, [&](std::string_view word) {
    schema.outputs.push_back(parse_parameter(word, schema.constraints));
  });
  if (schema.since > 0)
    for_each_word(op.narrow_inputs, opset, [&](std::string_view word) { mark_narrow_input(word, schema); });
  for_each_word(op.attributes, opset, [&](std::string_view word) {
    if (word == "*") {
      schema.ignores_other_attributes = true;
    } else {
      schema.attributes.push_back(parse_attribute(word));
    }
  });
  return schema;
}

}  // namespace

const Schema& schema_of(const Operator& op, int opset) {
  constexpr int beyond_any_change = 255;
  struct Cache {
    Mutex mutex;
    std::unordered_map<uint64_t, Schema> schemas;
  };
  static auto* cache = new Cache;  // never destroyed: sessions may outlive static destructors

  opset = std::clamp(opset, 0, beyond_any_change);
  const uint64_t key = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(&op)) << 8 | opset;
  const std::lock_guard lock(cache->mutex);
  const auto found = cache->schemas.find(key);
  if (found != cache->schemas.end()) return found->second;
  return cache->schemas.emplace(key, parse_schema(op, opset)).first->second;
}

}  // namespace lissom
