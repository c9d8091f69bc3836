// What surrounds a kernel's body: its arguments, its arrays and its place in the grid.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "emit/c_family/library.h"
#include "emit/c_family/names.h"
#include "emit/c_family/storage.h"
#include "ir/signature.h"

namespace lanewise::emit::c_family {

/// The body asks for what it needs, and only that is declared.
class Entry {
 public:
  Entry(const ir::Function& function, const Storage& storage, HelperLibrary& library, Names& names,
        bool fills_every_block);

  /// A scalar parameter, or the result of `num_groups`, `size`, `extent` or `stride`.
  Expression argument(const ir::Value* value);
  /// The arguments with which a helper reaches the host.
  Expressions status_and_tag();
  /// As an Int64.
  Expression program_id(int axis);
  Expression local_id(int axis);
  /// Within the block.
  Expression thread_index();
  Expression block_size();
  /// Counts the calls of the helper `stops`.
  Expression poll_counter();
  Expression exchange();

  /// A pointer to the first element of a tensor or an array.
  const std::string& pointer(const ir::Value* buffer) const { return buffers_.at(buffer).name; }
  /// The same without the qualifiers that a helper would refuse.
  Expression plain_pointer(const ir::Value* buffer, const Expression& index);
  /// A pointer to bytes that is aligned to 32 bits, and the element's offset from it.
  Expressions bytes_and_offset(const ir::Value* buffer, const Expression& index);
  static Space space_of(const ir::Value* buffer);

  void use_wide_atomics() { uses_wide_atomics_ = true; }
  /// Fills in all but the sites.
  Variant finish(const std::string& body, std::string_view assumptions);

 private:
  struct Buffer {
    std::string name;
    std::string bytes;   ///< Where it lies, if not in an array of its own.
    std::string offset;  ///< From there.
    bool is_volatile = false;
  };

  std::string word(Word::Kind kind, int index, ir::Scalar type, std::string_view wish);
  void declare(const std::string& statement) { declarations_ += "  " + statement + '\n'; }
  void declare_tensors();
  void declare_tensor(int position, const std::string& bytes, bool is_mixed);
  void declare_arrays();
  void declare_array(const ir::Op& array);
  void declare_shared(const std::string& name, ir::Scalar type, std::int64_t length,
                      std::int64_t offset);
  void leave_if_past_the_grid();
  Expression position(std::string_view wish, ir::Scalar type, const std::string& text);
  std::string signature();
  std::string structs();

  const ir::Function& function_;
  const Storage& storage_;
  HelperLibrary& library_;
  Names& names_;
  ir::ArgumentWords words_;
  std::vector<ir::ParameterUse> uses_;
  bool has_ordered_atomics_;

  Variant variant_;
  std::string fields_;
  std::string declarations_;
  std::vector<std::string> buffer_parameters_;
  std::map<const ir::Value*, Buffer> buffers_;
  std::map<std::string, Expression> positions_;
  Names field_names_;
  bool uses_wide_atomics_ = false;
  bool needs_coherence_ = false;
};

}  // namespace lanewise::emit::c_family
