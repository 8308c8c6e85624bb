#pragma once

#include <string>

#include "slim/requirements.h"

namespace lissom::slim {

/// What a model needs, learnt by loading it. Rewrites apply at load, so the answer holds for inputs of any
/// shape. A model with custom operators cannot be loaded: if they are allowed, its operators are only listed.
Requirements survey(const std::string& model_path, bool allow_custom_operators);

}  // namespace lissom::slim
