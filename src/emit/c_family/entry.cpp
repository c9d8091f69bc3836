#include "emit/c_family/entry.h"

#include <algorithm>
#include <sstream>

#include "analysis/memory.h"
#include "support/text.h"

namespace lanewise::emit::c_family {

using namespace ir;
using enum Opcode;

namespace {

/// CUDA takes more only if the launch asks for it.
constexpr std::int64_t kMostStaticSharedBytes = 48 << 10;

constexpr std::string_view kStatusStruct = R"(typedef struct {
  $u32 stop, failed, print_capacity, print_words;
  $i64 tag, site, details[6];
} Status;

)";

/// A bool in memory is a byte, of any value.
Scalar stored_type(const Value* buffer) {
  return buffer->type.scalar == Scalar::Bool ? Scalar::UInt8 : buffer->type.scalar;
}

}  // namespace

Entry::Entry(const Function& function, const Storage& storage, HelperLibrary& library, Names& names,
             bool fills_every_block)
    : function_(function),
      storage_(storage),
      library_(library),
      names_(names),
      words_(function),
      uses_(parameter_uses(function)),
      has_ordered_atomics_(
          contains(*function.body, [](const Op& op) { return op.orders_memory(); })) {
  variant_.entry = names_.claim(function.name + "_kernel");
  variant_.geometry = storage.geometry;
  variant_.shared_bytes = storage.shared_bytes;
  if (storage.shared_bytes > kMostStaticSharedBytes && library.spells("declareDynamic")) {
    variant_.dynamic_shared_bytes = storage.shared_bytes;
    declare(library.expand("$declareDynamic"));
  }
  // C has no empty struct, so there is always a tag.
  word(Word::Kind::Tag, 0, Scalar::Int64, "tag");
  declare_tensors();
  declare_arrays();
  if (storage.geometry.packed && !storage.threads_meet && !fills_every_block)
    leave_if_past_the_grid();
}

// Words.

std::string Entry::word(Word::Kind kind, int index, Scalar type, std::string_view wish) {
  for (const Word& known : variant_.words) {
    if (known.kind == kind && known.index == index) return "words." + known.name;
  }
  const std::string name = field_names_.claim(wish);
  const bool is_short = type == Scalar::Float32;
  fields_ += concat("  ", library_.type_name(type), ' ', name,
                    is_short ? ", " + field_names_.claim(name + "_padding") : "", ";\n");
  variant_.words.push_back({kind, index, name});
  return "words." + name;
}

Expression Entry::argument(const Value* value) {
  const int index = *words_.find(function_, value);
  if (const Op* query = value->producer) {
    const std::string axis = query->numbers.empty() ? "" : concat(query->numbers[0]);
    const std::string wish = query->is(NumGroups) ? concat("programs_", "xyz"[index])
                                                  : concat(function_.name_of(query->buffer()), '_',
                                                           info(query->opcode).mnemonic, axis);
    return {word(Word::Kind::Launch, index, Scalar::Int64, wish), Scalar::Int64};
  }
  const std::string& name = function_.parameter_of(value)->name;
  const Scalar type = value->type.scalar;
  if (type == Scalar::Bool) {
    return {word(Word::Kind::Launch, index, Scalar::Int64, name) + " != 0", type,
            Binding::Comparison};
  }
  const bool was_double = storage_.demoted_words.contains(index);
  return {word(was_double ? Word::Kind::Float32 : Word::Kind::Launch, index, type, name), type};
}

Expressions Entry::status_and_tag() {
  variant_.uses_status = true;
  return {{"status"}, {"words.tag"}};
}

// Positions.

Expression Entry::position(std::string_view wish, Scalar type, const std::string& text) {
  const auto [entry, is_new] = positions_.try_emplace(std::string(wish));
  if (is_new) {
    entry->second = {names_.claim(wish), type};
    declare(concat("const ", library_.type_name(type), ' ', entry->second.text, " = ", text, ';'));
  }
  return entry->second;
}

Expression Entry::program_id(int axis) {
  const Geometry& geometry = storage_.geometry;
  const auto along = std::ranges::find(geometry.grid_axes, axis) - geometry.grid_axes.begin();
  const std::string first =
      word(Word::Kind::FirstProgram, axis, Scalar::Int64, concat("first_", "xyz"[axis]));
  const std::string within = library_.expand(geometry.packed ? "$globalId" : "($i64)$blockId",
                                             {.index = static_cast<int>(along)});
  return position(concat("program_", "xyz"[axis]), Scalar::Int64, concat(first, " + ", within));
}

Expression Entry::local_id(int axis) {
  // A CPU's compiler sees that an index follows its loop over threads only if it is not narrowed.
  const Scalar type = library_.target().is_cpu ? Scalar::Int64 : Scalar::Int32;
  return position(concat("local_", "xyz"[axis]), type,
                  library_.expand("($T)$localId", {.type = type, .index = axis}));
}

Expression Entry::thread_index() {
  const auto [x, y, z] = storage_.geometry.block;
  if (storage_.geometry.packed) {
    const auto side = [&](int axis) { return library_.expand("(int)$blockSize", {.index = axis}); };
    std::string text = local_id(0).text;
    text += concat(" + ", side(0), " * (", local_id(1).text);
    text += concat(" + ", side(1), " * ", local_id(2).text, ')');
    return position("local_index", Scalar::Int32, text);
  }
  if (y * z == 1) return local_id(0);
  std::string text = local_id(0).text;
  text += concat(" + ", x, " * ", local_id(1).text);
  if (z > 1) text += concat(" + ", x * y, " * ", local_id(2).text);
  return position("local_index", Scalar::Int32, text);
}

Expression Entry::block_size() {
  const auto side = [&](int axis) { return library_.expand("$blockSize", {.index = axis}); };
  return position("block_size", Scalar::Int32,
                  concat("(int)(", side(0), " * ", side(1), " * ", side(2), ')'));
}

void Entry::leave_if_past_the_grid() {
  std::string test;
  for (const int axis : {0, 1, 2}) {
    const std::string count =
        word(Word::Kind::Launch, axis, Scalar::Int64, concat("programs_", "xyz"[axis]));
    test += concat(test.empty() ? "" : " ||\n      ", program_id(axis).text, " >= ", count);
  }
  declare(concat("if (", test, ") return;"));
}

Expression Entry::poll_counter() {
  const auto [entry, is_new] = positions_.try_emplace("polls");
  if (is_new) {
    entry->second = {"&" + names_.claim("polls")};
    declare(concat(library_.type_name(Scalar::UInt32), ' ', entry->second.text.substr(1), " = 1;"));
  }
  return entry->second;
}

// Tensors and arrays.

Space Entry::space_of(const Value* buffer) {
  return made_by(buffer, SharedArray) != nullptr ? Space::Shared : Space::Global;
}

void Entry::declare_tensors() {
  const std::vector<Parameter>& parameters = function_.parameters;
  for (std::size_t at = 0; at < parameters.size(); ++at) {
    if (!uses_[at].read && !uses_[at].written) continue;
    buffers_[parameters[at].value].name = names_.claim(parameters[at].name);
    auto shared = std::ranges::find(
        variant_.buffers, parameters[at].overlap_group,
        [&](const auto& other) { return parameters[other.parameters[0]].overlap_group; });
    BufferArgument& buffer =
        shared != variant_.buffers.end() ? *shared : variant_.buffers.emplace_back();
    buffer.parameters.push_back(static_cast<int>(at));
    buffer.written |= uses_[at].written;
  }
  for (const BufferArgument& buffer : variant_.buffers) {
    const Parameter& first = parameters[buffer.parameters[0]];
    const std::string bytes = names_.claim(first.name + "_buffer");
    // A compiler may keep what a `restrict` pointer names in a register, even across a barrier.
    const bool is_private = !storage_.threads_meet && !has_ordered_atomics_;
    buffer_parameters_.push_back(
        concat(buffer.written ? "" : "const ", library_.expand("$global$u8* "),
               !buffer.written || is_private ? library_.expand("$restrict") : "", bytes));
    const bool is_mixed = std::ranges::any_of(buffer.parameters, [&](int other) {
      return parameters[other].value->type != first.value->type;
    });
    for (const int position : buffer.parameters) declare_tensor(position, bytes, is_mixed);
  }
}

void Entry::declare_tensor(int position, const std::string& bytes, bool is_mixed) {
  const Parameter& parameter = function_.parameters[position];
  const auto is_accessed = [&](Opcode opcode) {
    return contains(*function_.body, [&](const Op& op) {
      return op.is(opcode) &&
             analysis::overlap(function_, op.buffer(), parameter.value) != analysis::Overlap::None;
    });
  };
  // Another block may have stored what this one loads, once an atomic has said so.
  const bool is_passed_on = has_ordered_atomics_ && is_accessed(Load) && is_accessed(Store);
  needs_coherence_ |= is_passed_on;
  std::string qualifiers = is_passed_on ? library_.expand("$coherent") : "";
  // C takes pointers to different types to be distinct.
  if (is_mixed && qualifiers.empty()) qualifiers = "volatile ";

  Buffer& buffer = buffers_[parameter.value];
  buffer.bytes = bytes;
  buffer.offset =
      word(Word::Kind::Launch, words_.value(position), Scalar::Int64, parameter.name + "_offset");
  buffer.is_volatile = !qualifiers.empty();
  const std::string type = concat(uses_[position].written ? "" : "const ", qualifiers,
                                  library_.expand("$global$T*", {stored_type(parameter.value)}));
  declare(concat(type, ' ', buffer.name, " = (", type, ")(", bytes, " + ", buffer.offset, ");"));
}

void Entry::declare_shared(const std::string& name, Scalar type, std::int64_t length,
                           std::int64_t offset) {
  const std::string element = library_.type_name(type);
  if (variant_.dynamic_shared_bytes != 0) {
    return declare(concat(element, "* ", name, " = (", element, "*)(lw_shared + ", offset, ");"));
  }
  const char* alignment = byte_size(type) < 4 ? " __attribute__((aligned(4)))" : "";
  declare(concat(library_.expand("$declareShared"), element, ' ', name, '[', length, ']', alignment,
                 ';'));
}

void Entry::declare_array(const Op& array) {
  const Value* value = array.result();
  const std::string name = names_.claim(array.text.empty() ? "array" : array.text);
  buffers_[value].name = name;
  const Scalar type = stored_type(value);
  if (array.is(SharedArray)) {
    return declare_shared(name, type, padded_length(array), storage_.shared_offsets.at(value->id));
  }
  const auto offset = storage_.scratch_offsets.find(value->id);
  if (offset == storage_.scratch_offsets.end()) {
    return declare(concat(library_.type_name(type), ' ', name, '[', padded_length(array), "];"));
  }
  std::string slot = library_.expand("$globalId", {.index = 2});
  for (const int axis : {1, 0}) {
    slot = concat(
        '(', slot, ")\n      ",
        library_.expand("* ($i64)$blockCount * ($i64)$blockSize + $globalId", {.index = axis}));
  }
  const std::string pointer = library_.expand("$global$T*", {type});
  declare(concat(pointer, ' ', name, " = (", pointer, ")(scratch + ",
                 position("slot", Scalar::Int64, slot).text, " * ",
                 storage_.geometry.scratch_bytes_per_thread, " + ", offset->second, ");"));
}

void Entry::declare_arrays() {
  walk(*function_.body, [&](const Op& op) {
    if (op.form() == Form::Array) declare_array(op);
  });
}

Expression Entry::exchange() {
  if (positions_.try_emplace("exchange").second) {
    declare_shared("exchange", storage_.exchange_word, storage_.exchange_words, 0);
  }
  return {"exchange"};
}

Expression Entry::plain_pointer(const Value* buffer, const Expression& index) {
  const Buffer& known = buffers_.at(buffer);
  const std::string cast =
      known.is_volatile ? library_.expand("($global$T*)", {stored_type(buffer)}) : "";
  return infix({cast + known.name}, "+", index, index.type);
}

Expressions Entry::bytes_and_offset(const Value* buffer, const Expression& index) {
  const Buffer& known = buffers_.at(buffer);
  Expression offset = c_cast(library_, index, Scalar::Int64);
  if (byte_size(buffer->type.scalar) == 2) offset = infix(offset, "*", {"2"}, offset.type);
  if (known.bytes.empty()) return {{library_.expand("($shared$u8*)") + known.name}, offset};
  return {{known.bytes}, infix({known.offset}, "+", offset, offset.type)};
}

// The whole text.

std::string Entry::signature() {
  std::vector<std::string> parameters{library_.expand("$wordsType words"),
                                      library_.expand("$global$status* status"),
                                      library_.expand("$global$u8* scratch")};
  parameters.insert(parameters.end(), buffer_parameters_.begin(), buffer_parameters_.end());
  std::string text = concat(library_.expand("$kernel "), variant_.entry, '(');
  for (std::size_t at = 0; at < parameters.size(); ++at) {
    text += concat(at == 0 ? "\n    " : ",\n    ", parameters[at],
                   library_.expand("$slot", {.index = static_cast<int>(at)}));
  }
  return text + library_.expand("$positions)");
}

std::string Entry::structs() {
  return concat("typedef struct {\n", fields_, "} Words;\n\n", library_.expand(kStatusStruct));
}

Variant Entry::finish(const std::string& body, std::string_view assumptions) {
  const GpuTarget& target = library_.target();
  const std::int64_t arguments = kFirstBufferArgument + std::ssize(variant_.buffers);
  if (arguments > target.max_buffers) {
    throw Error(ErrorKind::Device,
                concat("the kernel uses ", variant_.buffers.size(), " tensors, and ", target.name,
                       " takes at most ", target.max_buffers - kFirstBufferArgument),
                {}, "Split the kernel, or stack some of its tensors into one.");
  }
  const std::int64_t bytes = 8 * (std::ssize(variant_.words) + arguments - 1);
  if (bytes > target.max_argument_bytes) {
    throw Error(ErrorKind::Device,
                concat("the kernel's arguments take ", bytes, " bytes, and ", target.name,
                       " takes at most ", target.max_argument_bytes),
                {}, "Split the kernel, or pass contiguous tensors.");
  }

  const std::string options =
      library_.expand(target.divides_exactly ? "$options $exactDivisionOption" : "$options");
  std::istringstream stream(options);
  for (std::string option; stream >> option;) variant_.options.push_back(option);

  std::string& text = variant_.source;
  text = concat("// ", comment_text(function_.name), ", as compiled by Lanewise. Build it with:");
  for (const std::string& option : variant_.options) text += ' ' + option;
  text += concat('\n', assumptions, library_.expand("$prelude"));
  if (library_.uses_doubles()) text += library_.expand("$enableDoubles");
  if (uses_wide_atomics_) text += library_.expand("$enableWideAtomics");
  if (needs_coherence_) text += library_.expand("$enableCoherence");
  text += concat('\n', structs(), library_.definitions(), signature(), " {\n", declarations_, '\n',
                 body, "}\n");
  return std::move(variant_);
}

}  // namespace lanewise::emit::c_family
