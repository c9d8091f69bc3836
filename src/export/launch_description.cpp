#include "export/launch_description.h"

#include <array>
#include <initializer_list>
#include <utility>

#include "compile/gpu.h"
#include "export/formulas.h"
#include "export/lowerings.h"
#include "export/messages.h"
#include "export/names.h"
#include "passes/common/order_threads.h"
#include "runtime/float_mode.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

std::string object(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : members) parts.push_back(concat(json_string(key), ": ", value));
  return concat('{', joined(parts, ", "), '}');
}

template <typename Range, typename Describe>
std::string list(const Range& items, const Describe& describe) {
  return concat('[', joined(items, ", ", describe), ']');
}

std::string number(std::int64_t value) {
  return concat(value);
}

class Describer {
 public:
  Describer(const Subject& subject, const GpuTarget& target, const emit::c_family::Listing& listing)
      : subject_(subject),
        target_(target),
        listing_(listing),
        trace_(subject.traces.back()),
        formulas_(subject, trace_) {}

  GpuExport run() {
    const Lowering program = lower_trace(subject_, static_cast<int>(subject_.traces.size()) - 1,
                                         false, schedules::Machine::of_gpu(target_));
    int temporaries = 0;
    const auto temporary = [&](const fusion::Temporary& each) {
      return object({{"name", array_name({Word::Kind::Temporary, temporaries++})},
                     {"dtype", json_string(ir::user_name(each.dtype))},
                     {"length", formula(each.length)}});
    };
    const auto overlap = [&](const graph::Overlap& each) {
      return object({{"first", json_string(subject_.parameters[each.first].name)},
                     {"second", json_string(subject_.parameters[each.second].name)},
                     {"only_as_same_elements", c_bool(each.same_elements)}});
    };
    std::string description = object({
        {"format", json_string("lanewise-launch")},
        {"version", number(kInterfaceVersion)},
        {"language", json_string(name_of(target_.language))},
        {"name", json_string(subject_.title)},
        {"parameters",
         list(subject_.parameters, [&](const auto& each) { return parameter(each); })},
        {"rules", list(formulas_.rules(), json_string)},
        {"windows", windows(graph::kNone)},
        {"overlaps", list(subject_.overlaps, overlap)},
        {"temporaries", list(program.temporaries, temporary)},
        {"stages", list(program.stages, [&](const Stage& each) { return stage(each); })},
    });
    return {std::move(description), std::move(sources_)};
  }

 private:
  std::string formula(const graph::Size& size) const { return json_string(formulas_(size)); }

  std::string array_name(const Word& word) const {
    if (word.kind == Word::Kind::Parameter)
      return json_string(subject_.parameters[word.position].name);
    return json_string(
        concat(word.kind == Word::Kind::Temporary ? "_temporary" : "_constant", word.position));
  }

  std::string parameter(const Parameter& described) const {
    static constexpr auto kRoles = std::to_array<std::string_view>(
        {"scalar", "programs", "unused", "read", "written", "result"});
    const SymbolicView& operand = trace_.operands[&described - subject_.parameters.data()];
    const std::string sizes =
        described.role == Role::Result
            ? list(operand.sizes, [&](const auto& size) { return formula(size); })
            : list(described.sizes, json_string);
    return object({{"name", json_string(described.name)},
                   {"role", json_string(kRoles.at(static_cast<std::size_t>(described.role)))},
                   {"dtype", json_string(ir::user_name(described.dtype))},
                   {"sizes", sizes},
                   {"strides", list(described.strides, json_string)}});
  }

  std::string windows(int body) const {
    const graph::Graph& graph = trace_.graph;
    std::vector<std::string> parts;
    for (const graph::Window& window : graph.windows) {
      if (window.body != body) continue;
      parts.push_back(object({{"of", json_string(window.subject)},
                              {"begin", formula(window.begin)},
                              {"end", formula(window.end)},
                              {"extent", formula(window.extent)}}));
    }
    for (int index = 0; index < std::ssize(graph.bodies); ++index) {
      const graph::Body& inner = graph.bodies[index];
      if (graph.loops[inner.loop].parent != body) continue;
      parts.push_back(object({{"for", formula(inner.start)},
                              {"first", formula(inner.first)},
                              {"step", number(inner.size)},
                              {"count", formula(inner.count)},
                              {"windows", windows(index)}}));
    }
    return concat('[', joined(parts, ", "), ']');
  }

  std::string word(const emit::c_family::Word& field, const Stage& owner) const {
    const auto holding = [&](std::string_view kind, const std::string& value) {
      return object(
          {{"name", json_string(field.name)}, {"kind", json_string(kind)}, {"of", value}});
    };
    if (field.kind == emit::c_family::Word::Kind::Tag) return holding("tag", "null");
    if (field.kind == emit::c_family::Word::Kind::FirstProgram)
      return holding("first_program", number(field.index));
    const Word& source = owner.words.at(field.index);
    if (source.kind == Word::Kind::Size) return holding("integer", formula(source.size));
    if (source.kind != Word::Kind::Parameter || subject_.parameters[source.position].is_array()) {
      return holding("offset", array_name(source));
    }
    const ir::Scalar dtype = subject_.parameters[source.position].dtype;
    if (!ir::is_float(dtype)) return holding("integer", array_name(source));
    const bool is_single =
        field.kind == emit::c_family::Word::Kind::Float32 || dtype == ir::Scalar::Float32;
    return holding(is_single ? "float32" : "float64", array_name(source));
  }

  std::string stage(const Stage& described) {
    const auto function = passes::order_threads_for_all_launches(
        described.kernel, described.specialization, described.known_words());
    const compile::PreparedGpuKernel prepared(*function, described.specialization, target_);
    emit::c_family::Variant variant = prepared.lower({}, listing_);
    sources_.push_back(std::move(variant.source));
    const auto tensor = [&](int position) {
      return array_name(described.words.at(prepared.words().value(position)));
    };
    const auto buffer = [&](const emit::c_family::BufferArgument& each) {
      return object({{"arrays", list(each.parameters, tensor)}, {"written", c_bool(each.written)}});
    };
    const auto site = [&](const ir::Site& each) {
      const Message message = message_of(prepared.function(), each);
      return object({{"status", json_string(message.status)}, {"text", json_string(message.text)}});
    };
    const emit::c_family::Geometry& geometry = variant.geometry;
    return object({
        {"entry", json_string(variant.entry)},
        {"options", list(variant.options, json_string)},
        {"programs", list(std::span(described.words).first(3),
                          [&](const Word& each) { return formula(each.size); })},
        {"packed", c_bool(geometry.packed)},
        {"block", list(geometry.block, number)},
        {"grid_axes", list(geometry.grid_axes, number)},
        {"scratch_bytes_per_thread", number(geometry.scratch_bytes_per_thread)},
        {"dynamic_shared_bytes", number(variant.dynamic_shared_bytes)},
        {"words", list(variant.words,
                       [&](const emit::c_family::Word& each) { return word(each, described); })},
        {"buffers", list(variant.buffers, buffer)},
        {"sites", list(variant.sites, site)},
    });
  }

  const Subject& subject_;
  const GpuTarget& target_;
  const emit::c_family::Listing& listing_;
  const Trace& trace_;
  Formulas formulas_;
  std::vector<std::string> sources_;
};

}  // namespace

GpuExport export_for_gpu(const Subject& subject, const std::string& language,
                         const emit::c_family::Listing& listing) {
  const runtime::DefaultFloatMode mode;
  const GpuTarget target = GpuTarget::typical(find_gpu_language(language).value());
  return Describer(subject, target, listing).run();
}

}  // namespace lanewise::exporting
