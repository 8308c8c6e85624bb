// MiniLM on "hello world", through ONNX Runtime's own C++ header: MODEL

#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <vector>

int main(int /*count*/, char** arguments) {
  const Ort::Env environment(ORT_LOGGING_LEVEL_WARNING, "embed");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(environment, arguments[1], options);

  int64_t rows[3][4] = {{101, 7592, 2088, 102}, {1, 1, 1, 1}, {0, 0, 0, 0}};
  const int64_t shape[] = {1, 4};
  const char* names[] = {"input_ids", "attention_mask", "token_type_ids"};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> inputs;
  for (auto& row : rows) inputs.push_back(Ort::Value::CreateTensor<int64_t>(memory, row, 4, shape, 2));

  const auto name = session.GetOutputNameAllocated(0, Ort::AllocatorWithDefaultOptions());
  const char* wanted = name.get();
  try {
    session.Run(Ort::RunOptions(), names + 1, inputs.data(), 2, names, 1);
    return 1;
  } catch (const Ort::Exception& error) {
    if (error.GetOrtErrorCode() != ORT_INVALID_ARGUMENT) throw;
  }
  const auto outputs = session.Run(Ort::RunOptions(), names, inputs.data(), 3, &wanted, 1);
  const float* values = outputs[0].GetTensorData<float>();
  const size_t count = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  for (size_t i = 0; i < count; ++i) std::printf("%c%.9g", i ? ',' : '[', values[i]);
  std::puts("]");
}
