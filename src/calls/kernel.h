// A kernel's parameters, and the IR that has been read for it so far.
#pragma once

#include <optional>
#include <tuple>

#include "runtime/launch.h"
#include "runtime/tuning.h"

namespace lanewise::calls {

struct KernelParameter {
  /// The numbers are shared with Python. As there, a bool will do for an int, and both for a float.
  enum class Kind : std::uint8_t { Bool, Int, Float, Tensor, Constant, Any };

  /// Throws a Launch error. `complaint` follows its name.
  [[noreturn]] void refuse(const std::string& complaint, const std::string& mend = {}) const;
  /// For a value, described by `found`, that is not of the kind that it takes.
  [[noreturn]] void refuse_kind(const std::string& found, bool is_list) const;
  auto fields() { return std::tie(name, kind, dtype, reinterprets, is_optional); }

  std::string name;
  Kind kind = Kind::Any;
  std::optional<ir::Scalar> dtype;
  bool reinterprets = false;  ///< Whether `dtype` says how to read a tensor of any other type.
  bool is_optional = false;   ///< Whether it takes None, which is then a constant.
  bool is_tuned = false;      ///< If so, a config gives its value.
  bool is_constant_if_one = false;  ///< Whether the int 1 is a constant, as suits a stride.
  /// A constant int within these is passed at run time, and so compiles nothing.
  std::pair<std::int64_t, std::int64_t> at_run_time{0, -1};
};

/// All that the reader is told of one argument.
struct ArgumentType {
  KernelParameter::Kind kind = KernelParameter::Kind::Any;
  ir::Scalar dtype = ir::Scalar::Bool;
  int rank = 0;  ///< For a pointer, 1 if it lies past the start of its storage, and otherwise 0.
  void* constant = nullptr;  ///< The embedder's, which it compares and keeps alive.
};

/// The kernel's IR for one list of argument types.
struct TypedKernel : runtime::Cached {
  std::vector<ArgumentType> types;
  std::shared_ptr<runtime::LaunchTable> launches;
  std::shared_ptr<runtime::Guard> guard;  ///< It also keeps the constants alive.
};

struct KernelWinner : runtime::Winner {
  std::vector<void*> constants;  ///< Those of its key.
};

struct Kernel {
  void forget() {
    latest.reset();
    typed.clear();
  }
  void pass_at_run_time(std::size_t parameter, std::int64_t least, std::int64_t greatest) {
    parameters.at(parameter).at_run_time = {least, greatest};
  }
  void pass_pointers(const std::vector<std::size_t>& constant_if_one) {
    takes_pointers = true;
    for (const std::size_t at : constant_if_one) parameters.at(at).is_constant_if_one = true;
  }

  std::string name;
  std::vector<KernelParameter> parameters;
  /// Whether arguments are passed as in C. A tensor is then a pointer into its storage, of which no
  /// autograd of another library's is told. The offsets that are not 0 follow all other arguments.
  /// An int has the first of the types Int32, Int64 and UInt64 that holds it.
  bool takes_pointers = false;
  /// Whether it runs on a device of its own choice, and that once it is known.
  bool asks_for_device = false;
  runtime::Device* own_device = nullptr;

  std::vector<std::size_t> tuning_key;  ///< The parameters whose values or shapes choose a config.
  runtime::Tuner tuner;

  runtime::BoundedCache<TypedKernel, 1024> typed;
  std::shared_ptr<TypedKernel> latest;  ///< One of `typed`, or null.
};

/// The origin of every command that has one.
struct KernelOrigin : runtime::Origin {
  const Kernel* kernel = nullptr;  ///< The derived class keeps it alive.
};

}  // namespace lanewise::calls
