// lissom-select CONFIG FOLDER: writes the sources that make a build slim. CMake runs it.
#include <cstdio>
#include <string>

#include "base/check.h"
#include "base/memory/mapped_file.h"
#include "base/os/atomic_file.h"
#include "slim/config.h"
#include "slim/selected_files.h"

int main(int count, char** words) {
  using namespace lissom;
  try {
    check(count == 3, "usage: lissom-select CONFIG FOLDER");
    const auto file = MappedFile::open(words[1]);
    const std::string_view bytes(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
    const slim::Requirements requirements = slim::read_config(bytes, words[1]);
    check(!requirements.operators.empty() || requirements.all_operators, "{} lists no operator", words[1]);
    const std::string_view path = words[1];
    const std::string config = shell_word(path.substr(path.find_last_of("/\\") + 1));
    const std::string command = format_text("lissom slim --write-config {} {}", config, config);
    for (const auto& [name, text] : slim::selected_files(slim::select(requirements), command)) {
      AtomicFile output(format_text("{}/{}", words[2], name));
      output.write(text);
      output.commit();
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
