#include "devices/gpu/known_answer.h"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "ir/parser.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

constexpr int kPrograms = 3;
constexpr int kThreads = 2 * kSimdGroupSize;
constexpr int kSize = kPrograms * kThreads;

constexpr std::string_view kKernel = R"(
kernel "known_answer"(%X: buffer<f32> "X", %Out: buffer<f32> "Out", %divisor: i64 "divisor") {
  %program: i64 = program_id [0]
  %thread: i64 = local_id [0]
  %threads: i64 = group_size [0]
  %first: i64 = mul %program, %threads
  %i: i64 = add %first, %thread
  %x: f32 = load %X, bool 1, f32 0, %i
  %of_lanes: f32 = simd_sum %x
  %of_threads: f32 = group_max %x
  %quotient: i64 = floor_div %i, %divisor
  %real: f32 = cast %quotient
  %product: f32 = mul %real, %of_threads
  %answer: f32 = add %product, %of_lanes
  store %Out, bool 1, %answer, %i
})";
constexpr int kDivisor = -7;

/// Every step is exact, so the order of the sum does not matter.
float expected(const std::vector<float>& inputs, int index) {
  const auto group = inputs.begin() + index / kSimdGroupSize * kSimdGroupSize;
  const float largest = inputs[index / kThreads * kThreads + kThreads - 1];
  const float quotient = std::floor(static_cast<float>(index) / kDivisor);
  return quotient * largest + std::accumulate(group, group + kSimdGroupSize, 0.0F);
}

}  // namespace

void check_known_answer(runtime::RemoteDevice& device) {
  std::vector<float> inputs(kSize);
  std::iota(inputs.begin(), inputs.end(), 0.5F);
  const auto input = device.allocate(kSize * sizeof(float), runtime::Contents::Undefined);
  const auto output = device.allocate(kSize * sizeof(float), runtime::Contents::Zero);
  device.write(input->address(), std::as_bytes(std::span(inputs)));

  const auto executable = device.compile(std::make_shared<ir::Function>(ir::parse(kKernel)),
                                         {.threads = {kThreads, 1, 1}});
  const auto input_word = std::bit_cast<std::int64_t>(input->address());
  const auto output_word = std::bit_cast<std::int64_t>(output->address());
  const std::array<std::int64_t, 8> words{kPrograms, 1,           1,     input_word,
                                          kSize,     output_word, kSize, kDivisor};
  runtime::StopFlag stop = 0;
  executable->run(executable->choose(words), words, stop);

  std::vector<float> answers(kSize);
  device.read(std::as_writable_bytes(std::span(answers)), output->address());
  for (int index = 0; index < kSize; ++index) {
    if (answers[index] == expected(inputs, index)) continue;
    throw Error(ErrorKind::Device, concat("a test kernel gave a wrong answer at element ", index));
  }
}

}  // namespace lanewise::devices::gpu
