#include "devices/gpu/run.h"

#include <bit>
#include <limits>
#include <optional>
#include <utility>

#include "devices/gpu/staging.h"
#include "ir/failure.h"
#include "runtime/dispatch.h"

namespace lanewise::devices::gpu {
namespace {

const LoadedVariant& variant_of(const runtime::Choice& choice) {
  return *static_cast<const LoadedVariant*>(choice.variant);
}

}  // namespace

Run::~Run() {
  if (turn_.owns_lock()) context_.stream().give_up();
}

void Run::add(const Definition& definition, const runtime::Choice& choice, runtime::Words words) {
  try {
    launch(definition, choice, words);
  } catch (Error& error) {
    if (error.kernel.empty()) error.kernel = definition.prepared.function().name;
    throw;
  }
}

double Run::finish() {
  if (!turn_.owns_lock()) return seconds_;
  wait();
  turn_.unlock();
  return seconds_;
}

void Run::launch(const Definition& definition, const runtime::Choice& choice,
                 runtime::Words words) {
  if (!turn_.owns_lock()) turn_ = context_.take_turn();
  Stream& stream = context_.stream();
  const emit::c_family::Variant& variant = variant_of(choice).variant;
  std::vector<runtime::BoundTensor> host_operands = definition.host_operands(words);
  const bool is_staged = !host_operands.empty();
  if (is_staged || variant.prints) wait();

  words_.assign(words.begin(), words.end());
  const Staging staging(context_, std::move(host_operands), words_);
  bind_buffers(definition, variant, stream.clean_status(variant.prints));
  dispatch(definition, choice);
  if (!is_staged && !variant.uses_status && !stream.is_full()) return;

  wait();
  const emit::c_family::Status status =
      variant.uses_status ? stream.read_status() : emit::c_family::Status();
  if (status.stop == 0 && status.failed == 0) staging.write_back();
  report(definition, variant, status);
}

void Run::bind_buffers(const Definition& definition, const emit::c_family::Variant& variant,
                       Address status) {
  const ir::ArgumentWords& positions = definition.prepared.words();
  // The status buffer stands in wherever a kernel has an argument that it will not follow.
  buffers_.assign(emit::c_family::kFirstBufferArgument - emit::c_family::kStatusArgument, status);
  for (const emit::c_family::BufferArgument& argument : variant.buffers) {
    std::optional<Address> buffer;
    for (const int parameter : argument.parameters) {
      std::int64_t& word = words_[positions.value(parameter)];
      const auto* address = std::bit_cast<const std::byte*>(std::exchange(word, 0));
      if (words_[positions.size(parameter)] == 0 || !runtime::is_remote(address)) continue;
      ensure(&Context::at(address) == &context_, "a launch has a tensor of another device");
      if (!buffer) buffer = context_.driver().buffer_of(runtime::device_address(address));
      word = static_cast<std::int64_t>(runtime::device_address(address) - *buffer);
    }
    buffers_.push_back(buffer.value_or(status));
  }
}

void Run::dispatch(const Definition& definition, const runtime::Choice& choice) {
  Stream& stream = context_.stream();
  const auto& [variant, kernel] = variant_of(choice);
  const emit::c_family::Dispatches dispatches(variant.geometry, context_.properties().target,
                                              {words_[0], words_[1], words_[2]});
  const double operations = definition.is_unbounded
                                ? std::numeric_limits<double>::infinity()
                                : choice.operations / static_cast<double>(dispatches.size());
  for (std::int64_t index = 0; index < dispatches.size(); ++index) {
    if (stream.is_full()) {
      wait();
      if (variant.uses_status && stream.read_status().stop != 0) return;
    }
    if (stop_.load(std::memory_order_relaxed) != 0) throw runtime::interruption();
    const emit::c_family::Dispatch next = dispatches[index];
    if (next.scratch_bytes != 0) {
      buffers_[emit::c_family::kScratchArgument - emit::c_family::kStatusArgument] =
          scratch(next.scratch_bytes);
    }
    stream.launch(kernel, next, emit::c_family::pack_words(variant.words, words_, next, 0),
                  buffers_, operations);
  }
}

Address Run::scratch(std::size_t bytes) {
  if (!scratch_ || scratch_->bytes() < bytes) {
    wait();
    scratch_ = nullptr;
    scratch_ = context_.allocate(bytes, runtime::Contents::Undefined);
  }
  return runtime::device_address(scratch_->address());
}

void Run::wait() {
  seconds_ += context_.stream().finish(stop_);
}

void Run::report(const Definition& definition, const emit::c_family::Variant& variant,
                 const emit::c_family::Status& status) {
  const std::vector<std::int64_t> printed = context_.stream().read_print_words(status);
  turn_.unlock();
  for (const emit::c_family::PrintRecord& record : emit::c_family::read_prints(status, printed)) {
    runtime::print_line(ir::format_print(variant.sites.at(record.site), record.details));
  }
  if (status.print_words > status.print_capacity) {
    runtime::print_line("(more lines were lost: a launch on a GPU has 4 MiB for its prints)");
  }
  if (status.failed != 0) {
    throw ir::describe_failure(definition.prepared.function(), variant.sites.at(status.site),
                               status.details);
  }
  if (status.stop != 0) throw Error(ErrorKind::Device, "the launch stopped before its end");
}

}  // namespace lanewise::devices::gpu
