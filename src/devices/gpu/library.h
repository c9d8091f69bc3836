// A vendor's shared library, opened when it is first needed.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace lanewise::devices::gpu {

/// It is never closed, because drivers leave threads and exit handlers behind.
class Library {
 public:
  /// Opens the file that the environment's `variable` names, or without one the first of
  /// `candidates` that loads. Throws a Device error that gives the loader's reason, and `mend`.
  Library(const char* variable, const std::vector<std::string>& candidates,
          const std::string& mend);

  /// As it was given to the loader.
  const std::string& path() const { return path_; }
  /// Throws a Device error if the library lacks it.
  void* find(const std::string& name) const;

 private:
  void* handle_ = nullptr;
  std::string path_;
};

/// A library's function, which knows its name for errors.
template <typename Signature>
class Function;

template <typename Result, typename... Parameters>
class Function<Result(Parameters...)> {
 public:
  Function(const Library& library, std::string name)
      : name_(std::move(name)), pointer_(reinterpret_cast<Pointer>(library.find(name_))) {}

  const std::string& name() const { return name_; }
  Result operator()(Parameters... arguments) const { return pointer_(arguments...); }

 private:
  using Pointer = Result (*)(Parameters...);

  std::string name_;
  Pointer pointer_;
};

}  // namespace lanewise::devices::gpu
