#include "graph/strided_view.h"

namespace lanewise::graph {

builder::Array strided_view(const builder::Array& array, int axis, const Size& first,
                            const Shape& shape, const Shape& steps) {
  Shape whole = array.shape();
  whole.insert(whole.erase(whole.begin() + axis), shape.begin(), shape.end());
  IndexMap map = IndexMap::identity(whole);
  Size position = first;
  for (std::size_t at = 0; at < shape.size(); ++at)
    position = position + map.source[axis + at] * steps.at(at);
  const auto place = map.source.begin() + axis;
  map.source.insert(map.source.erase(place, place + std::ssize(shape)), position);

  builder::Array result = array;
  result.view = array.view.then(map);
  return result;
}

}  // namespace lanewise::graph
