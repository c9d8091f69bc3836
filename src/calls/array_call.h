// One call of a function on arrays, be it `+` or a user's `@lw.fuse`: from its signature to the
// trace that serves it, which is made if there is none, and then to launches and results.
#pragma once

#include <optional>

#include "calls/torch_recorder.h"
#include "export/gpu_text.h"
#include "runtime/bounded_cache.h"
#include "runtime/float_mode.h"
#include "support/scopes.h"

namespace lanewise::calls {

/// What a function did for one signature.
struct Trace : runtime::Cached {
  std::pmr::vector<std::uint64_t> words;
  /// Its arguments are the signature's inputs, and then the captured arrays and numbers.
  std::shared_ptr<autograd::CompiledGraph> compiled;
  runtime::Guard* guard = nullptr;  ///< It lives as long as this does.
  bool serves_one_call = false;
};

struct ArrayFunction {
  std::string name;
  SizePolicy policy;
  /// If so, a trace serves callers on many lines, so the lines that it holds mean nothing.
  bool is_built_in;
  runtime::BoundedCache<Trace, 1024> traces;
  autograd::RecentGraphs graphs;
};

/// The embedder adds the arguments to the signature, and then prepares the call.
class ArrayCall : Immovable {
 public:
  void run();
  /// The launches, which must never be run, and all that lowering them again needs.
  std::pair<std::vector<runtime::Command>, exporting::ArraySource> describe();

 protected:
  explicit ArrayCall(ArrayFunction& function) : function_(function) {}
  ~ArrayCall() = default;

  void prepare(bool will_run);
  /// Whether the prepared call will be a node of PyTorch's graph.
  bool joins_torch() const { return torch_recorder_.has_value(); }
  /// Names the function in an error of this call. Gives false if it still needs the caller's line.
  bool claim(Error& error) const;

  /// For a trace with the signature's words: whether the objects behind their hashes are equal.
  virtual bool has_objects_of(const Trace& trace) const = 0;
  /// Adds what the trace has captured to the inputs. Gives false if that cannot be done now.
  virtual bool capture(const Trace& trace) = 0;
  virtual bool meets_precondition(const Trace& trace) const = 0;
  /// All but its words and hash. `earlier` is null, or the latest that had this signature.
  virtual std::shared_ptr<Trace> make_trace(std::shared_ptr<Trace> earlier) = 0;
  virtual Input& make_result(Library library, ir::Scalar dtype, runtime::Extents shape) = 0;
  /// The guard of the trace, for a command.
  virtual std::shared_ptr<runtime::Guard> copy_guard() const = 0;
  /// Throws, for a trace that serves one call.
  virtual void refuse_recording() const = 0;
  /// Whether each float that the call was given is a literal of the program's.
  virtual bool has_only_literals() const = 0;
  virtual void join_torch(TorchNode& node) const = 0;
  virtual void launch();

  /// Enough for about sixteen arrays, after which a call allocates.
  static constexpr std::size_t kArenaBytes = std::size_t{16} << 10;

  // Constants are folded and scalars are rounded on this thread too.
  runtime::DefaultFloatMode float_mode_;
  ArrayFunction& function_;
  std::array<std::byte, kArenaBytes> storage_;
  std::pmr::monotonic_buffer_resource arena_{storage_.data(), storage_.size()};
  Signature signature_{&arena_};
  std::pmr::vector<Input*> results_{&arena_};
  std::shared_ptr<Trace> trace_;
  graph::SymbolValues symbols_;
  runtime::ArrayProgram::Lowering* lowering_ = nullptr;

 private:
  runtime::ArrayProgram& program() const { return trace_->compiled->program; }
  runtime::ArrayProgram::Operands operands() const {
    return {arguments_, result_views_, temporaries_, symbols_};
  }
  template <typename Visit>
  void for_each_array(const Visit& visit) const;

  void find_trace();
  bool adopt(std::shared_ptr<Trace>& trace);
  runtime::Device& choose_device();
  void ask_torch();
  Library library_of_results() const;
  void allocate_results();
  std::vector<runtime::Command> bind();
  void secure_arrays(runtime::Length length);
  autograd::Call as_call() const;
  bool has_constants() const;
  bool is_taped() const;

  std::size_t own_inputs_ = 0;  ///< Those that are not captured.
  std::pmr::vector<runtime::Argument> arguments_{&arena_};
  std::pmr::vector<const runtime::View*> result_views_{&arena_};
  std::vector<runtime::Tensor> temporaries_;
  std::optional<TorchRecorder> torch_recorder_;
  bool may_move_ = false;  ///< Whether any argument may.
  runtime::Pins pins_;
};

}  // namespace lanewise::calls
