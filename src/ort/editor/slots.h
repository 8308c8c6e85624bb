// The functions behind the slots of OrtModelEditorApi, which work as those of c_api/slots.h do.
#pragma once

#include "ort/c_api/slots.h"

namespace lissom::ort {

#define ORT_SLOT(Result, name, parameters) Thrown<Result> name parameters;
#include "lissom/ort_editor_api.def"

}  // namespace lissom::ort
