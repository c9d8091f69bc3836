#include "options.h"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <stdexcept>

#include "passes/common/insert_barriers.h"
#include "passes/cpu/pipeline.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::opt {
namespace {

struct Stage {
  std::string_view name;
  std::span<const passes::Pass> passes;
  bool is_for_cpu = true;
};

/// A kernel with implicit barriers gets them before any device's pipeline.
constexpr passes::Pass kInsertBarriers{
    "insert_barriers", [](ir::Function& function, passes::Context& context) {
      passes::insert_barriers(function, context.specialization.threads);
    }};

std::array<Stage, 5> stages() {
  return {{{"ordering", {&kInsertBarriers, 1}, false},
           {"preparing", passes::cpu::preparing_passes()},
           {"vectorizing", passes::cpu::vectorizing_passes()},
           {"finishing", passes::cpu::finishing_passes()},
           {"gpu", passes::gpu::gpu_passes(), false}}};
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text + ',');
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

void add_passes(std::vector<passes::Pass>& chosen, const std::string& name) {
  for (const Stage& stage : stages()) {
    const auto pass = std::ranges::find(stage.passes, name, &passes::Pass::name);
    if (pass != stage.passes.end()) return chosen.push_back(*pass);
  }
  bool found = false;
  for (const Stage& stage : stages()) {
    if (name != stage.name && (name != "all" || !stage.is_for_cpu)) continue;
    chosen.insert(chosen.end(), stage.passes.begin(), stage.passes.end());
    found = true;
  }
  if (!found) throw std::invalid_argument(concat("no pass is named '", name, "': see --list"));
}

std::array<int, 3> read_threads(const std::string& text) {
  const std::vector<std::string> parts = split_at_commas(text);
  std::array<int, 3> threads{1, 1, 1};
  int room = kMaxThreadsPerProgram;
  for (std::size_t axis = 0; axis < parts.size(); ++axis) {
    const char* const last = parts[axis].data() + parts[axis].size();
    int extent = 0;
    const char* const end = std::from_chars(parts[axis].data(), last, extent).ptr;
    if (axis >= threads.size() || end != last || extent < 1 || extent > room) {
      throw std::invalid_argument(concat("--threads takes one to three extents, of at most ",
                                         kMaxThreadsPerProgram, " threads in all, not '", text,
                                         '\''));
    }
    threads[axis] = extent;
    room /= extent;
  }
  return threads;
}

void read_target(Options& options, std::string_view name) {
  if (name == "opencl-cpu") {
    options.gpu = GpuTarget::typical(GpuLanguage::OpenCL);
    options.gpu.is_cpu = true;
  } else if (const auto language = find_gpu_language(name)) {
    options.gpu = GpuTarget::typical(*language);
  } else {
    options.target = Target::named(name);
  }
}

Output read_output(Options& options, std::string_view name) {
  if (name == "ir") return Output::Ir;
  if (name == "llvm") return Output::Llvm;
  if (!find_gpu_language(name)) {
    throw std::invalid_argument(
        concat("--emit takes ir, llvm, cuda, hip, metal or opencl, not '", name, '\''));
  }
  read_target(options, name);
  return Output::Gpu;
}

}  // namespace

Options read_options(int count, char** arguments) {
  constexpr std::array<option, 10> kOptions{{
      {"passes", required_argument, nullptr, 'p'},
      {"threads", required_argument, nullptr, 'n'},
      {"target", required_argument, nullptr, 't'},
      {"emit", required_argument, nullptr, 'e'},
      {"disjoint", no_argument, nullptr, 'd'},
      {"locations", no_argument, nullptr, 's'},
      {"remarks", no_argument, nullptr, 'r'},
      {"list", no_argument, nullptr, 'l'},
      {"help", no_argument, nullptr, 'h'},
      {},
  }};
  Options options;
  for (int code = 0; (code = getopt_long(count, arguments, "h", kOptions.data(), nullptr)) != -1;) {
    switch (code) {
      case 'p':
        for (const std::string& name : split_at_commas(optarg)) add_passes(options.passes, name);
        break;
      case 'n': options.specialization.threads = read_threads(optarg); break;
      case 't': read_target(options, optarg); break;
      case 'e': options.output = read_output(options, optarg); break;
      case 'd': options.disjoint = true; break;
      case 's': options.locations = true; break;
      case 'r': options.remarks = true; break;
      case 'l': options.output = Output::PassNames; break;
      case 'h': options.output = Output::Help; break;
      default: throw std::invalid_argument("see --help for the options");
    }
  }
  if (count - optind > 1) throw std::invalid_argument("it reads one file at a time");
  if (optind < count) options.input = arguments[optind];
  if (options.output == Output::Llvm && options.passes.empty()) add_passes(options.passes, "all");
  return options;
}

std::string usage() {
  return R"(usage: lanewise-opt [options] [FILE]

Reads a kernel as IR text from FILE or standard input, runs passes on it, and prints the result.
The IR is verified after each pass.

  --passes A,B,...   passes or stages to run, in order; `all` is the whole pipeline of a CPU
  --threads X[,Y,Z]  the threads of a program (default: 1)
  --target NAME      avx512 (default), avx2, sse, neon, rvv128 or rvv256
                     or, for the passes of the `gpu` stage, cuda (default), hip, metal, opencl or
                     opencl-cpu
  --disjoint         take the tensors to be contiguous and to overlap nowhere
  --emit ir|llvm     what to print (default: ir); without --passes, llvm runs them all
  --emit LANGUAGE    source in cuda, hip, metal or opencl, after the passes for a GPU
  --locations        print source locations
  --remarks          print what the passes said of each line, as comments
  --list             list the stages and their passes
)";
}

std::string list_passes() {
  std::string text;
  for (const Stage& stage : stages()) {
    text += concat(stage.name, ':');
    for (const passes::Pass& pass : stage.passes) text += concat(' ', pass.name);
    text += '\n';
  }
  return text;
}

}  // namespace lanewise::opt
