// NVRTC and hipRTC, which differ only in their prefix.
#pragma once

#include <string>
#include <vector>

#include "devices/gpu/library.h"

namespace lanewise::devices::gpu {

/// What to ask of a compiler for one GPU.
struct Architecture {
  std::string option;
  /// It completes the name of the function that fetches the result: "CUBIN", "PTX" or "Code".
  std::string product;
};

class RuntimeCompiler {
 public:
  /// `prefix` begins each function's name, and `name` is for errors.
  RuntimeCompiler(Library library, std::string prefix, std::string name);

  const Library& library() const { return library_; }
  /// Such as "12.8".
  std::string version() const;
  std::string compile(const std::string& source, const std::vector<std::string>& options) const;
  /// Throws a Device error or `OutOfMemory` unless the code is zero. `action` is what gave it.
  void check(int code, const std::string& action) const;

  Architecture architecture;  ///< It is set before the first `compile`.

 private:
  using Handle = void*;

  std::string fetch(Handle program, const std::string& product) const;

  Library library_;
  std::string prefix_;
  std::string name_;
  Function<int(int*, int*)> version_{library_, prefix_ + "Version"};
  Function<const char*(int)> error_name_{library_, prefix_ + "GetErrorString"};
  Function<int(Handle*, const char*, const char*, int, const char* const*, const char* const*)>
      create_{library_, prefix_ + "CreateProgram"};
  Function<int(Handle, int, const char* const*)> compile_{library_, prefix_ + "CompileProgram"};
  Function<int(Handle*)> destroy_{library_, prefix_ + "DestroyProgram"};
};

}  // namespace lanewise::devices::gpu
