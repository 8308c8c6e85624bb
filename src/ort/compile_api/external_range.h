#pragma once

#include <string>

#include "graph/constant.h"
#include "ort/c_api/slots.h"

struct OrtExternalInitializerInfo {
  explicit OrtExternalInitializerInfo(const lissom::ExternalRange& given)
      : range(given), path(lissom::ort::native_path(given.location)) {}

  lissom::ExternalRange range;
  std::basic_string<ORTCHAR_T> path;
};
