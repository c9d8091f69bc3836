#include "calls/signature.h"

#include <algorithm>

#include "runtime/bounded_cache.h"
#include "support/text.h"

namespace lanewise::calls {

using runtime::View;

std::vector<int> Input::axes() const {
  std::vector<int> axes(argument.view->rank);
  for (int axis = 0; axis < argument.view->rank; ++axis) axes[axis] = source_axis(axis);
  return axes;
}

void Signature::refuse_size() {
  throw runtime::UnsuitableArray(
      concat("a value of at most ", kMostParts, " parts, nested at most ", kMostDepth, " deep"),
      "a larger one, or one that holds itself");
}

const View* Signature::find_common_shape() const {
  const View* common = nullptr;
  for (const Input* input : inputs) {
    if (input->array == nullptr || input->array->view().rank == 0) continue;
    const View& view = input->array->view();
    if (!view.contiguous) return nullptr;
    if (common != nullptr && !std::ranges::equal(common->extents(), view.extents())) return nullptr;
    common = &view;
  }
  return common;
}

void Signature::finish(SizePolicy policy) {
  words.resize(words.size() - input_words_);
  const std::size_t constant_words = words.size();
  flattened = policy == SizePolicy::Elementwise ? find_common_shape() : nullptr;
  const bool with_unit_axes = policy != SizePolicy::Guarded && flattened == nullptr;
  words.push_back(flattened != nullptr ? 1 : 0);
  for (Input* input : inputs) {
    if (input->array == nullptr) continue;
    if (flattened != nullptr) {
      input->flatten(input->array->view());
    } else {
      input->sort_axes(input->array->view());
    }
    words.push_back(input->layout_word(with_unit_axes));
    words.push_back(input->order());
    // A user's function may ask for the array's device.
    if (policy == SizePolicy::Guarded) {
      words.push_back(reinterpret_cast<std::uintptr_t>(input->array->device()));
    }
  }
  input_words_ = words.size() - constant_words;
  hash = 0;
  for (const std::uint64_t word : words) hash = runtime::mix_hash(hash, word);
}

}  // namespace lanewise::calls
