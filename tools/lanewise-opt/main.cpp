// lanewise-opt: IR text in, chosen passes, and IR text, LLVM text or GPU source out.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "compile/gpu.h"
#include "emit/llvm/emitter.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "options.h"
#include "support/text.h"

namespace lanewise::opt {
namespace {

std::string read_input(const std::string& path) {
  std::ostringstream text;
  if (path == "-") {
    text << std::cin.rdbuf();
  } else {
    const std::ifstream file(path, std::ios::binary);
    if (!file || std::filesystem::is_directory(path)) {
      throw std::runtime_error(concat("cannot read '", path, '\''));
    }
    text << file.rdbuf();
  }
  return text.str();
}

void run_verified(const passes::Pass& pass, ir::Function& function, passes::Context& context) {
  try {
    passes::run_passes({&pass, 1}, function, context);
    ir::verify(function);
  } catch (const InternalError& error) {
    throw InternalError(concat("in pass '", pass.name, "': ", error.what()));
  }
}

std::string transform(const Options& options) {
  ir::Function function = ir::parse(read_input(options.input));
  if (options.disjoint) {
    ir::apply_layouts(function, options.specialization);
    ir::verify(function);
  }
  passes::gpu::GpuContext context{{options.specialization, options.target}, options.gpu};
  for (const passes::Pass& pass : options.passes) run_verified(pass, function, context);
  if (options.output == Output::Gpu) {
    return compile::PreparedGpuKernel(function, options.specialization, options.gpu)
        .lower({})
        .source;
  }

  const bool as_llvm = options.output == Output::Llvm;
  std::string text;
  if (options.remarks) {
    for (const passes::Remark& remark : context.remarks) {
      text += concat(as_llvm ? ";" : "//", " line ", remark.location.line, ": ", remark.text, '\n');
    }
  }
  if (as_llvm) return text + emit::llvm::emit(function, options.target).text;
  return text + ir::print(function, options.locations ? ir::Locations::Show : ir::Locations::Omit);
}

std::string output_of(const Options& options) {
  if (options.output == Output::Help) return usage();
  return options.output == Output::PassNames ? list_passes() : transform(options);
}

/// The parser's errors have a line but no file; those of passes point into the kernel's source.
std::string describe(const Error& error, const std::string& input) {
  const SourceSpan& span = error.span;
  std::string text = "lanewise-opt";
  if (span.line != 0) {
    text = concat(span.file.empty() ? input : span.file, ':', span.line, ':', span.column + 1);
  }
  return concat(text, ": ", error.what(), error.mend.empty() ? "" : "\n", error.mend);
}

}  // namespace
}  // namespace lanewise::opt

int main(int count, char** arguments) {
  using namespace lanewise;
  std::string input;
  try {
    const opt::Options options = opt::read_options(count, arguments);
    input = options.input == "-" ? "<stdin>" : options.input;
    if (std::cout << opt::output_of(options) << std::flush) return 0;
    std::cerr << "lanewise-opt: cannot write the output\n";
  } catch (const Error& error) {
    std::cerr << opt::describe(error, input) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "lanewise-opt: " << error.what() << '\n';
  }
  return 1;
}
