#include "autograd/pullback.h"

#include <algorithm>

#include "support/text.h"

namespace lanewise::autograd {

using runtime::View;

Gradients Pullback::run(std::span<const std::optional<View>> tensors,
                        std::span<const std::optional<View>> seeds) const {
  const auto checked = [&](const View& view, const View& model) {
    if (view.dtype == model.dtype && std::ranges::equal(view.extents(), model.extents()))
      return &view;
    refuse(concat("a tensor that the gradient of '", pass.graph().name,
                  "' needs has been given another shape or dtype since the forward pass"),
           "Change it after backward().");
  };
  check_saved(saved, pass.graph());
  Gradients held = hold(saved);
  std::vector<const View*> arguments = views_of(held);
  std::vector<View> flattened;
  flattened.reserve(lent.size());
  for (std::size_t at = 0; at < lent.size(); ++at) {
    const Lent& was = lent[at];
    const View* view = checked(tensors[at].value(), was.tensor);
    // A hook may have given back other strides than it was given.
    if (was.passed.contiguous && !view->contiguous) {
      view = &held[was.argument].emplace(runtime::Tensor::copy_of(*device, *view)).view();
    }
    if (was.passed.rank != view->rank) {
      view = &flattened.emplace_back(reshaped(*view, was.passed.extents()));
    }
    arguments[was.argument] = view;
  }
  std::vector<const View*> seed_views(seeds.size());
  for (std::size_t at = 0; at < seeds.size(); ++at) {
    if (seeds[at]) seed_views[at] = checked(*seeds[at], outputs[at]);
  }

  Gradients found = pass.run(arguments, seed_views);
  for (std::size_t at = 0; at < found.size(); ++at) {
    if (found[at]) found[at] = reshaped(*found[at], targets[at].extents());
  }
  return found;
}

}  // namespace lanewise::autograd
