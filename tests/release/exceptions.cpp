// Prints the error for an absent model, which is thrown once inside the library and once here.
#include <lissom/ort_c_api.h>

#include <iostream>
#include <stdexcept>

int main() {
  const OrtApi* ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env = nullptr;
  OrtSession* session = nullptr;
  if (ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env)) return 1;
  try {
    throw std::runtime_error(ort->GetErrorMessage(ort->CreateSession(env, "absent.onnx", nullptr, &session)));
  } catch (const std::exception& error) {
    std::cout << error.what();
  }
}
