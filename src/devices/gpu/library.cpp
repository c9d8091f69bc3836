#include "devices/gpu/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "support/error.h"
#include "support/text.h"

namespace lanewise::devices::gpu {

Library::Library(const char* variable, const std::vector<std::string>& candidates,
                 const std::string& mend) {
  const char* chosen = std::getenv(variable);
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  std::string reason;
  for (const std::string& path : is_chosen ? std::vector<std::string>{chosen} : candidates) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      path_ = path;
      return;
    }
    // A file that is there and will not load says more than one that is not there.
    const std::string said = dlerror();
    const bool is_absent = said.starts_with(path) && said.find("No such file") != std::string::npos;
    if (reason.empty() || !is_absent) reason = said;
  }
  if (!is_chosen) throw Error(ErrorKind::Device, reason, {}, mend);
  throw Error(ErrorKind::Device, concat(variable, ": ", reason), {},
              "Set it to the library's path, or unset it.");
}

void* Library::find(const std::string& name) const {
  if (void* address = dlsym(handle_, name.c_str())) return address;
  throw Error(ErrorKind::Device, concat(path_, " has no function ", name), {},
              "Install a newer release of it.");
}

}  // namespace lanewise::devices::gpu
