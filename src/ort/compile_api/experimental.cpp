// Functions that are found by name. ONNX Runtime 1.32 has only the one with which clients test the search.
#include <cstdint>
#include <string_view>

#include "ort/c_api/guard.h"

namespace lissom::ort {
namespace {

void ExperimentalApiTest(int64_t* out) { *out = 12345; }  // as its contract says

}  // namespace

OrtExperimentalFnPtr GetExperimentalFunction(const char* name) {
  if (std::string_view(name) != "OrtApi_ExperimentalApiTest_SinceV28") return nullptr;
  return reinterpret_cast<OrtExperimentalFnPtr>(
      &guarded<&ExperimentalApiTest, 0, "ExperimentalApiTest", OrtStatusPtr, int64_t*>);
}

}  // namespace lissom::ort
