#include "base/text.h"
#include "lissom/system.h"
#include "ops/core/registry.h"
#include "slim/config.h"
#include "slim/config_names.h"

namespace lissom::slim {
namespace {

template <class Texts>
std::string joined(const Texts& texts, std::string_view separator) {
  std::string all;
  for (const auto& text : texts) all.append(all.empty() ? "" : separator).append(text);
  return all;
}

/// Empty if the set is open.
Names type_names(TypeSet types, const char* pattern = "\"{}\"") {
  Names names;
  for (int number = 1; number < element_type_count && !types.contains(ElementType::undefined); ++number) {
    const ElementType type = element_type_from(number);
    if (types.contains(type)) names.insert(format_text(pattern, config_name(type)));
  }
  return names;
}

void append_positions(std::string& members, const char* key, const TypesByPosition& types) {
  std::string positions;
  for (const auto& [position, set] : types) {
    const Names names = type_names(set);
    if (!names.empty()) append_item(positions, format_text("\"{}\": [{}]", position, joined(names, ", ")));
  }
  if (!positions.empty()) append_item(members, format_text("\"{}\": ", key) + '{' + positions + '}');
}

/// ONNX Runtime picks OneHot's kernels by triples of the types of its indices, values and depth.
void append_triples(std::string& members, TypesByPosition inputs) {
  std::string triples;
  for (const std::string& indices : type_names(inputs[0])) {
    for (const std::string& values : type_names(inputs[2])) {
      for (const std::string& depth : type_names(inputs[1]))
        append_item(triples, format_text("[{}, {}, {}]", indices, values, depth));
    }
  }
  if (!triples.empty()) append_item(members, format_text("\"custom\": [{}]", triples));
}

std::string annotation(const OperatorName& name, const OperatorUse& use) {
  // ONNX Runtime refuses an annotation that lacks the types of the first input.
  if (!use.typed || use.inputs.at(0).contains(ElementType::undefined)) return "";
  std::string members;
  append_positions(members, "inputs", use.inputs);
  append_positions(members, "outputs", use.outputs);
  if (name == OperatorName{"", "OneHot"}) append_triples(members, use.inputs);
  return members.empty() ? "" : '{' + members + '}';
}

std::string operator_lines(const Requirements& requirements) {
  std::map<std::pair<std::string_view, int>, Names> lines;
  for (const auto& [name, use] : requirements.operators) {
    const std::string entry = name.name + (requirements.allowed_types ? "" : annotation(name, use));
    for (const int opset : use.opsets)
      lines[{name.domain.empty() ? default_domain : name.domain, opset}].insert(entry);
  }
  std::string text;
  for (const auto& [key, entries] : lines)
    text += format_text("{};{};{}\n", key.first, key.second, joined(entries, ","));
  return text;
}

std::string own_lines(const Requirements& requirements) {
  std::string text;
  if (!requirements.requested.empty())
    text += format_text("# lissom with: {}\n", joined(requirements.requested, " "));
  if (!requirements.surveyed()) return text;
  Names surveyed;
  for (const auto& [name, use] : requirements.operators)
    surveyed.insert(qualified_name(name.domain, name.name));
  return text + format_text("# lissom {} surveyed: {}\n# lissom {} needs: {}\n", version(),
                            joined(surveyed, " "), version(), joined(requirements.needs, " "));
}

}  // namespace

std::string write_config(const Requirements& requirements) {
  std::string text = "# Required operators, as domain;opset;operators, for Lissom or ONNX Runtime.\n";
  if (requirements.allowed_types) {
    text += format_text("{};{}\n", allowed_types_directive,
                        joined(type_names(*requirements.allowed_types, "{}"), ","));
  }
  text += requirements.all_operators ? format_text("{}\n", all_operators_directive)
                                     : operator_lines(requirements);
  return text + own_lines(requirements);
}

}  // namespace lissom::slim
