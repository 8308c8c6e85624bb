// lissom-run: runs and times a model on a device without Python.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "arguments.h"
#include "base/os/os.h"
#include "lissom/lissom.h"
#include "npy.h"

namespace lissom::tool {
namespace {

double milliseconds() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

/// Replaces the characters that a terminal would obey: C0, DEL, and C1 in UTF-8.
std::string printable(std::string text, bool keep_lines = false) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '\n' && keep_lines) continue;
    if (byte < 0x20 || byte == 0x7f) text[i] = '?';
    if (byte == 0xc2 && static_cast<uint8_t>(text[i + 1]) < 0xa0) text.replace(i, 2, "?");
  }
  return text;
}

Shape made_up_shape(const ValueInfo& input, const Arguments& arguments) {
  for (const auto& [name, shape] : arguments.shapes) {
    if (name == input.name) return shape;
  }
  Shape shape;
  for (const Dimension& dimension : input.type.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(dimension.size < 0 ? 1 : dimension.size);
    for (const auto& [name, size] : arguments.dimensions) {
      if (name == dimension.name) shape.back() = size;
    }
  }
  return shape;
}

template <class T>
void fill_noise(Tensor& tensor) {
  uint32_t state = 1;
  for (T& value : tensor.values<T>()) {
    state = state * 1664525 + 1013904223;
    value = static_cast<T>(state >> 8) / (1 << 24);
  }
}

Value made_up(const ValueInfo& input, const Arguments& arguments) {
  using enum ElementType;
  if (input.type.kind == ValueKind::optional) return {};
  if (input.type.kind != ValueKind::tensor) {
    refuse("cannot make up a " + to_string(input.type) + " for '" + input.name + "'");
  }
  Tensor tensor(input.type.element, made_up_shape(input, arguments));
  switch (tensor.type()) {
    case f32: fill_noise<float>(tensor); break;
    case f64: fill_noise<double>(tensor); break;
    case i64: std::ranges::fill(tensor.values<int64_t>(), 1); break;
    case i32: std::ranges::fill(tensor.values<int32_t>(), 1); break;
    case string: std::ranges::fill(tensor.values<std::string_view>(), "text"); break;
    default: std::memset(tensor.data(), tensor.type() == boolean, tensor.byte_size());
  }
  return tensor;
}

void require_dimension(const Session& session, const std::string& name) {
  for (const ValueInfo& input : session.inputs()) {
    if (!input.type.shape) continue;
    if (!name.empty() && std::ranges::count(*input.type.shape, name, &Dimension::name) > 0) return;
  }
  refuse("the model has no free dimension '" + name + "'");
}

std::vector<Value> gather_inputs(const Session& session, const Arguments& arguments) {
  for (const auto& [name, shape] : arguments.shapes) session.input_index(name);
  for (const auto& [name, size] : arguments.dimensions) require_dimension(session, name);
  std::vector<Value> inputs(session.inputs().size() + session.overridable_inputs().size());
  for (const auto& [name, path] : arguments.files) {
    if (!name.empty()) inputs[session.input_index(name)] = read_npy(path);
  }
  for (const auto& [name, path] : arguments.files) {
    if (!name.empty()) continue;
    const auto free = std::ranges::find(inputs, ValueKind::none, &Value::kind);
    if (free == inputs.end()) refuse("no input is left for " + path);
    *free = read_npy(path);
  }
  for (size_t i = 0; i < session.inputs().size(); ++i) {
    if (inputs[i].kind() == ValueKind::none) inputs[i] = made_up(session.inputs()[i], arguments);
  }
  return inputs;
}

template <class T>
void print_range(const Tensor& tensor) {
  const auto [low, high] = std::ranges::minmax(tensor.values<T>());
  std::printf("  %g to %g", static_cast<double>(low), static_cast<double>(high));
}

void print(const char* role, const ValueInfo& info, const Value& value) {
  std::string text = printable(info.name) + "  ";
  if (value.kind() != ValueKind::tensor) {
    std::printf("%-6s  %s\n", role, text.append(name_of(value.kind())).c_str());
    return;
  }
  const Tensor& tensor = value.tensor();
  text.append(name_of(tensor.type())).push_back('[');
  for (size_t i = 0; i < tensor.rank(); ++i)
    text.append(i ? "," : "").append(std::to_string(tensor.shape()[i]));
  std::printf("%-6s  %s]", role, text.c_str());
  if (tensor.size() > 0 && tensor.type() == ElementType::f32) print_range<float>(tensor);
  if (tensor.size() > 0 && tensor.type() == ElementType::i64) print_range<int64_t>(tensor);
  std::putchar('\n');
}

void save(const Session& session, std::span<const Value> outputs, const std::string& folder) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].kind() != ValueKind::tensor || !npy_holds(outputs[i].tensor().type())) {
      refuse("a .npy file cannot hold the output '" + session.outputs()[i].name + "'");
    }
    write_npy(folder + "/output_" + std::to_string(i) + ".npy", outputs[i].tensor());
  }
}

void time_runs(const Session& session, std::span<const Value> inputs, int64_t runs) {
  std::vector<double> times;
  const double deadline = milliseconds() + 1000;
  while (runs < 0 ? milliseconds() < deadline : std::ssize(times) < runs) {
    std::vector<Value> outputs(session.outputs().size());
    const double started = milliseconds();
    session.run_into(inputs, outputs);
    times.push_back(milliseconds() - started);
  }
  if (times.empty()) return;
  std::ranges::sort(times);
  std::printf("%zu more runs: best %.4g ms, median %.4g ms\n", times.size(), times[0],
              times[times.size() / 2]);
}

void run(const Arguments& arguments) {
  const double started = milliseconds();
  const Session session(arguments.model, arguments.options);
  const int threads = arguments.options.threads ? arguments.options.threads : default_thread_count();
  std::printf("loaded in %.4g ms (%s, %d thread%s)\n", milliseconds() - started,
              std::string(instruction_set()).c_str(), threads, threads > 1 ? "s" : "");

  const std::vector<Value> inputs = gather_inputs(session, arguments);
  for (size_t i = 0; i < session.inputs().size(); ++i) print("input", session.inputs()[i], inputs[i]);
  std::vector<Value> outputs(session.outputs().size());
  const double fed = milliseconds();
  session.run_into(inputs, outputs);
  const double first_run = milliseconds() - fed;
  for (size_t i = 0; i < outputs.size(); ++i) print("output", session.outputs()[i], outputs[i]);
  if (!arguments.output_folder.empty()) save(session, outputs, arguments.output_folder);
  std::printf("first run %.4g ms\n", first_run);
  time_runs(session, inputs, arguments.runs);
}

void complain(const char* kind, std::string_view text) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s: %s\n", kind, printable(std::string(text), true).c_str());
}

int obey(std::span<const std::string> words) {
  try {
    Arguments arguments = parse_arguments(words);
    arguments.options.on_warning = [](std::string_view text) { complain("warning", text); };
    if (arguments.help) {
      std::fputs(usage, stdout);
    } else {
      run(arguments);
    }
    return 0;
  } catch (const std::exception& error) {
    complain("error", error.what());
    return 1;
  }
}

}  // namespace
}  // namespace lissom::tool

#if defined(_WIN32)
int wmain(int count, wchar_t** given) {
  std::vector<std::string> words;
  for (int i = 1; i < count; ++i) words.push_back(lissom::os::to_utf8(given[i]));
  return lissom::tool::obey(words);
}
#else
int main(int count, char** given) {
  return lissom::tool::obey(std::vector<std::string>(given + 1, given + count));
}
#endif
