// Gives each memory that a stage touches its place: registers, an array, or a parameter.
#pragma once

#include "fusion/common/middle_form.h"
#include "ir/builder.h"

namespace lanewise::fusion::inline common {

/// Where a program keeps the memory that is its own.
struct PrivateRoom {
  ir::Opcode array = ir::Opcode::LocalArray;
  std::int64_t bytes = 0;  ///< Of all such arrays. What does not fit is spilled.
  Size spilling_programs;  ///< The most that the stage then runs.
};

class StageMemory {
 public:
  /// Where the elements of one memory are. With no buffer they never leave registers.
  struct Place {
    ir::Value* buffer = nullptr;
    Size slice_length;  ///< Not 0 if each program has a slice of the buffer to itself.
  };

  StageMemory(MiddleForm& form, const Group& group, ir::Builder& build, Stage& stage,
              PrivateRoom room);

  const Place& place_of(int memory);
  ir::Value* integer(const Size& size);
  ir::Value* scalar(int position, ir::Scalar type);

  /// An array that no other call has given since the last `release_scratch`.
  ir::Value* scratch(ir::Scalar dtype, std::int64_t length);
  void release_scratch();

 private:
  void place_locals();
  ir::Value* new_array(ir::Scalar dtype, std::int64_t length, const std::string& name);
  ir::Value* new_parameter(const std::string& name, ir::Type type, Source source);
  Place place_outside(int memory);
  int new_temporary(ir::Scalar dtype, const Size& length);

  MiddleForm& form_;
  const Group& group_;
  ir::Builder& build_;
  Stage& stage_;

  PrivateRoom room_;
  std::map<int, Place> places_;
  std::map<Size, ir::Value*> integers_;
  std::map<int, ir::Value*> scalars_;
  std::vector<ir::Value*> free_scratch_;
  std::vector<ir::Value*> used_scratch_;
};

}  // namespace lanewise::fusion::inline common
