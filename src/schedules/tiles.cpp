// How a product is shared among programs.
#include "schedules/forms.h"
#include "schedules/loops.h"

namespace lanewise::array {
namespace {

constexpr std::int64_t kMostTileRows = 528;
/// A right operand that lies along its columns is read fastest in long runs.
constexpr std::int64_t kMostTileColumns = 1024;
constexpr std::int64_t kMostColumnsAlongDepth = 256;
/// Every cut between rows packs the right operand once more, and one between columns reads the
/// left.
constexpr std::int64_t kFewestTileRows = 24;
constexpr std::int64_t kFewestTileColumns = 96;
/// A tile holds whole blocks of registers.
constexpr std::int64_t kStripRows = 6;
constexpr std::int64_t kDotRows = 4;
/// Each pair of tiles has at least this many multiplications, until there are enough pairs.
constexpr std::int64_t kWorkOfAPair = 1 << 26;
constexpr std::int64_t kEnoughPairs = 4;

/// An odd number of tiles would leave one of two cores idle at the end.
Size even_if_several(const Size& count) {
  return min(floor_div(count + 1, 2) * 2, count * 2 - 1);
}

Size side_of(const Size& extent, const Size& parts, std::int64_t multiple, std::int64_t most) {
  const Size side = ceil_div(extent, parts * multiple) * multiple;
  return max(min(side, extent.constant() ? min(extent, most) : most), 1);
}

}  // namespace

MatmulTile choose_matmul_tile(const MatmulShape& whole) {
  const std::int64_t columns = whole.right.along_depth ? kMostColumnsAlongDepth : kMostTileColumns;
  return {fitted(whole.rows, 1, kMostTileRows), fitted(whole.columns, 1, columns)};
}

std::pair<Size, Size> balance_matmul_tile(const MatmulShape& shape, const MatmulSizes& whole,
                                          MatmulTile most, const Machine& machine) {
  const Size work = whole.rows * whole.columns * whole.depth * whole.batches;
  const Size pairs = max(min(floor_div(work, kWorkOfAPair), kEnoughPairs), 1);
  const Size wanted = ceil_div(pairs * 2, max(whole.batches, 1));
  const auto parts = [](const Size& extent, const Size& asked, std::int64_t least,
                        std::int64_t longest) {
    return max(min(asked, floor_div(extent, least)), max(ceil_div(extent, longest), 1));
  };
  const Size needed_down = max(ceil_div(whole.rows, most.rows), 1);
  // Dot products pack nothing, so cuts cost them little. Columns are cut finely only if rows cannot
  // be.
  MatmulShape tile = shape;
  tile.columns = most.columns;
  const bool cuts_finely = whole.rows == 1 && takes_dot_products(tile);
  const Size across =
      even_if_several(parts(whole.columns, ceil_div(wanted, needed_down),
                            cuts_finely ? kDotRows : kFewestTileColumns, most.columns));
  const bool packs = !takes_dot_products(shape);
  const Size down = even_if_several(
      parts(whole.rows, ceil_div(wanted, across), packs ? kFewestTileRows : kDotRows, most.rows));
  return {side_of(whole.rows, down, packs ? kStripRows : kDotRows, most.rows),
          side_of(whole.columns, across, cuts_finely ? kDotRows : machine.vector_bytes / 2,
                  most.columns)};
}

}  // namespace lanewise::array
