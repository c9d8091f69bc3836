// What GPU devices ask of the program that hosts them.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace lanewise::devices::gpu {

/// The defaults suit a program with no cache and no lock of its own. No lock of the core is held
/// during any but the last.
struct Host {
  /// The binary that was stored under a key, or an empty string.
  std::string (*load_binary)(const std::string& key) = [](const std::string&) {
    return std::string();
  };
  /// Need not call `binary`, which may take as long as compiling, if it would keep nothing.
  void (*store_binary)(const std::string& key, const std::function<std::string()>& binary) =
      [](const std::string&, const std::function<std::string()>&) {};
  /// Does slow work, while the program's other threads go on.
  void (*work_aside)(const std::function<void()>& work) = [](const auto& work) { work(); };
  void (*warn)(const std::string& message) = [](const std::string&) {};
  /// The folders in which packages are installed. It must not let other threads run.
  std::vector<std::string> (*package_folders)() = [] { return std::vector<std::string>(); };
};

/// It is set before the first device is opened.
inline Host host;

}  // namespace lanewise::devices::gpu
