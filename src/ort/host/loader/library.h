// Loading a plug-in's shared library.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort/host/loader/factory.h"

namespace lissom::ort {

/// The library's providers, each with its devices. Throws the cause and the remedy. The library is never
/// unloaded, since drivers leave threads and exit handlers behind.
std::vector<std::shared_ptr<Factory>> load_plugin(const std::string& registration, const std::string& path);

}  // namespace lissom::ort
