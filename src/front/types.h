// The types that a user's values have, and how they promote.
//
// Values compute as Bool, Int64, UInt32, UInt64, WeakFloat, Float32 or Float64, and promote in that
// order. The other types are storage.
#pragma once

#include <optional>
#include <string>

#include "ir/builder.h"

namespace lanewise::front {

/// The type that a stored element has once it is loaded.
ir::Scalar computed_type(ir::Scalar stored);
ir::Scalar promote(ir::Scalar first, ir::Scalar second);
/// The type that holds either, if there is one. A scalar joins a block of any length.
std::optional<ir::Type> join(ir::Type first, ir::Type second);
/// As messages put it: "an int", "a block of 8 Float32".
std::string describe(ir::Type type);

/// Casts the elements, and repeats a scalar if `type` is a block.
ir::Value* convert(ir::Builder& build, ir::Value* value, ir::Type type);
/// Converts a stored element to its computed type.
ir::Value* widen(ir::Builder& build, ir::Value* stored);
/// The type that all of these numbers or blocks promote to. Throws if there is none.
ir::Type common_type(const ir::Builder& build, std::span<ir::Value* const> values);

/// Each throws a TypeError that calls the value `role` unless it is what the name says.
void require_number(const ir::Builder& build, const ir::Value* value, std::string_view role);
void require_scalar(const ir::Builder& build, const ir::Value* value, std::string_view role);

/// An integer or bool, or a block of them, as Int64.
ir::Value* to_index(ir::Builder& build, ir::Value* value, std::string_view role);
/// Whether each element is not zero.
ir::Value* to_mask(ir::Builder& build, ir::Value* value);
/// Python's truth of a scalar.
ir::Value* to_condition(ir::Builder& build, ir::Value* value);

/// Both report the builder's location.
[[noreturn]] void fail_type(const ir::Builder& build, const std::string& cause,
                            std::string mend = {});
[[noreturn]] void fail_value(const ir::Builder& build, const std::string& cause,
                             std::string mend = {});

}  // namespace lanewise::front
