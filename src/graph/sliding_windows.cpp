#include "graph/sliding_windows.h"

namespace lanewise::graph {

builder::Array sliding_windows(const builder::Array& array, int axis, const Size& taps,
                               const Size& count, std::int64_t step, std::int64_t dilation) {
  Shape shape = array.shape();
  shape[axis] = count;
  shape.insert(shape.begin() + axis, taps);
  IndexMap windows = IndexMap::identity(shape);
  Index& source = windows.source;
  source[axis] = source[axis] * dilation + source[axis + 1] * step;
  source.erase(source.begin() + axis + 1);

  builder::Array result = array;
  result.view = array.view.then(windows);
  result.repeats = true;
  return result;
}

}  // namespace lanewise::graph
