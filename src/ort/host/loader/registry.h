// The plug-ins of the process: those that are loaded, and where others are installed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort/host/loader/factory.h"

namespace lissom::ort {

/// The provider of this name, with at least one device. Its plug-in is loaded if it is only installed.
/// Throws the cause and the remedy.
std::shared_ptr<Factory> require_provider(const std::string& name);

std::vector<std::shared_ptr<Factory>> loaded_factories();

}  // namespace lissom::ort
