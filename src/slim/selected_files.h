#pragma once

#include <map>
#include <string>
#include <string_view>

#include "slim/closure.h"

namespace lissom::slim {

/// The sources that make a build slim, by their names in the folder `selected`. `command` is what the
/// build's errors tell the user to run, before the name of a model.
std::map<std::string, std::string> selected_files(const Selection& selection, std::string_view command);

}  // namespace lissom::slim
