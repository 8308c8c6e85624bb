// run_cases CASES RESULTS: runs many models in one process, since starting an emulated one is slow.
// batch.py writes the first file and reads the second, and describes both.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "lissom/lissom.h"

namespace lissom {
namespace {

class Stream {
 public:
  Stream(const char* path, const char* mode) : file_(std::fopen(path, mode), std::fclose) {
    require(file_ != nullptr);
  }

  void flush() { require(std::fflush(file_.get()) == 0); }

  void read(void* bytes, size_t size) { require(size == 0 || std::fread(bytes, size, 1, file_.get()) == 1); }
  void write(const void* bytes, size_t size) {
    require(size == 0 || std::fwrite(bytes, size, 1, file_.get()) == 1);
  }

  int64_t number() {
    int64_t value = 0;
    read(&value, sizeof value);
    return value;
  }
  void put(int64_t value) { write(&value, sizeof value); }

  std::string text() {
    std::string value(static_cast<size_t>(number()), '\0');
    read(value.data(), value.size());
    return value;
  }
  void put(std::string_view value) {
    put(std::ssize(value));
    write(value.data(), value.size());
  }

  std::vector<Value> values() {
    std::vector<Value> items(static_cast<size_t>(number()));
    for (Value& item : items) {
      const auto kind = static_cast<ValueKind>(number());
      if (kind == ValueKind::tensor) item = tensor();
      if (kind == ValueKind::sequence) item = Value::sequence(values());
    }
    return items;
  }
  void put(std::span<const Value> items) {
    put(std::ssize(items));
    for (const Value& item : items) {
      put(static_cast<int64_t>(item.kind()));
      if (item.kind() == ValueKind::tensor) put(item.tensor());
      if (item.kind() == ValueKind::sequence) put(item.items());
    }
  }

 private:
  Tensor tensor() {
    const auto type = static_cast<ElementType>(number());
    Shape shape;
    for (int64_t rank = number(); rank > 0; --rank) shape.push_back(number());
    Tensor value(type, shape);
    if (type != ElementType::string) {
      read(value.data(), value.byte_size());
      return value;
    }
    std::vector<std::string> texts(static_cast<size_t>(value.size()));
    for (size_t i = 0; i < texts.size(); ++i) value.values<std::string_view>()[i] = texts[i] = text();
    return value.clone();
  }
  void put(const Tensor& value) {
    put(static_cast<int64_t>(value.type()));
    put(static_cast<int64_t>(value.rank()));
    for (const int64_t size : value.shape()) put(size);
    if (value.type() != ElementType::string) return write(value.data(), value.byte_size());
    for (const std::string_view item : value.values<std::string_view>()) put(item);
  }

  static void require(bool succeeded) {
    if (succeeded) return;
    std::perror("run_cases");
    std::exit(2);
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

void run_case(Stream& cases, Stream& results) {
  const std::string path = cases.text(), model = cases.text();
  Options options{.threads = static_cast<int>(cases.number()), .rewrite = cases.number() != 0};
  options.optimized_model_path = cases.text();
  options.on_warning = [](std::string_view) {};
  const std::vector<Value> runs = cases.values();
  std::vector<Value> answers;
  try {
    const Session session =
        path.empty() ? Session(std::as_bytes(std::span(model)), options) : Session(path, options);
    for (const Value& inputs : runs) {
      std::vector<Value> outputs(session.outputs().size());
      session.run_into(inputs.items(), outputs);
      answers.push_back(Value::sequence(std::move(outputs)));
    }
    results.put("");
  } catch (const std::exception& error) {
    results.put(error.what());
  }
  results.put(answers);
  results.flush();
}

}  // namespace
}  // namespace lissom

int main(int count, char** words) {
  if (count != 3) return 2;
  try {
    lissom::Stream cases(words[1], "rb"), results(words[2], "wb");
    for (int64_t left = cases.number(); left > 0; --left) lissom::run_case(cases, results);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "run_cases: %s\n", error.what());
    return 1;
  }
}
