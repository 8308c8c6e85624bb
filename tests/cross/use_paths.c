/* use_paths MODEL OPERATORS OPTIMISED PROFILE: gives the C library each kind of path, and runs x -> y. */
#include <lissom/ort_c_api.h>
#include <stdio.h>

#ifdef _WIN32
#define main wmain
#endif

#define TRY(call)                                          \
  do {                                                     \
    OrtStatus* status = ort->call;                         \
    if (status) {                                          \
      fprintf(stderr, "%s", ort->GetErrorMessage(status)); \
      return (int)ort->GetErrorCode(status);               \
    }                                                      \
  } while (0)

int main(int count, ORTCHAR_T** words) {
  if (count != 5) return 100;
  const OrtApi* ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  TRY(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env));
  TRY(CreateSessionOptions(&options));
  TRY(RegisterCustomOpsLibrary_V2(options, words[2]));
  TRY(SetOptimizedModelFilePath(options, words[3]));
  TRY(EnableProfiling(options, words[4]));
  TRY(CreateSession(env, words[1], options, &session));

  float numbers[] = {1, 2, 3, 4};
  const int64_t shape[] = {1, 4};
  OrtMemoryInfo* cpu;
  OrtValue *x, *y = NULL;
  TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
  TRY(CreateTensorWithDataAsOrtValue(cpu, numbers, sizeof numbers, shape, 2,
                                     ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  const char *input = "x", *output = "y";
  const float* results;
  TRY(Run(session, NULL, &input, (const OrtValue* const*)&x, 1, &output, 1, &y));
  TRY(GetTensorData(y, (const void**)&results));
  printf("%g %g %g %g", results[0], results[1], results[2], results[3]);
  ort->ReleaseSession(session);
  return 0;
}
