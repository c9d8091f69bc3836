// The typed builder of src/front, for the reader.
//
// A constant bool, int or weak float crosses as the Python number, in both directions, so whatever
// folds is a compile-time value to the reader. None is a null value, and ops go by their mnemonics.

#include "bindings/module.h"
#include "front/arithmetic.h"
#include "front/collectives.h"
#include "front/control.h"
#include "front/finish.h"
#include "front/folding.h"
#include "front/joins.h"
#include "front/memory.h"
#include "front/types.h"
#include "ir/constant.h"
#include "support/limits.h"

namespace lanewise::bindings {
namespace {

using ir::Opcode;
using ir::Scalar;
using ir::Value;
using nb::handle;

/// It keeps a copy of the type, so that looking at it is safe after its function has gone.
struct ValueHandle {
  Value* value;
  ir::Type type;
};

/// A function under construction.
struct Draft {
  explicit Draft(std::string name) : function(std::move(name)), build(function) {}

  /// An int wraps to 64 bits.
  Value* in(handle object) {
    if (object.is_none()) return nullptr;
    if (PyBool_Check(object.ptr())) return build.boolean(object.ptr() == Py_True);
    if (PyLong_Check(object.ptr())) {
      return function.constant(ir::kInt, PyLong_AsUnsignedLongLongMask(object.ptr()));
    }
    if (PyFloat_Check(object.ptr())) {
      return build.floating(ir::Type::of(Scalar::WeakFloat), PyFloat_AsDouble(object.ptr()));
    }
    return nb::cast<const ValueHandle&>(object).value;
  }

  ir::Values all_in(handle objects) {
    ir::Values values;
    for (const handle object : objects) values.push_back(in(object));
    return values;
  }

  /// For a join, in which an int does not wrap. One that no type holds stands as 0 unless
  /// `must_fit`.
  Value* path_in(handle object, bool must_fit = true) {
    Value* value = in(object);
    if (!PyLong_CheckExact(object.ptr()) ||
        object.equal(nb::int_(static_cast<std::int64_t>(value->bits))))
      return value;
    if (object.equal(nb::int_(value->bits))) return build.cast(value, Scalar::UInt64);
    if (!must_fit) return build.integer(0);
    front::fail_value(build, "an int that does not fit in 64 bits joins another integer here",
                      "Use a smaller one, or wrap it with lw.cast(x, lw.Int64).");
  }

  ir::Values paths_in(handle objects) {
    ir::Values values;
    for (const handle object : objects) values.push_back(path_in(object));
    return values;
  }

  ir::Function function;
  ir::Builder build;
};

nb::object python_number(const Value* constant) {
  const Scalar scalar = constant->type.scalar;
  if (scalar == Scalar::Bool) return nb::bool_(constant->bits != 0);
  if (is_float(scalar)) return nb::float_(ir::bits_to_float(scalar, constant->bits));
  if (is_signed(scalar)) return nb::int_(static_cast<std::int64_t>(constant->bits));
  return nb::int_(constant->bits);
}

nb::object out(Value* value) {
  if (value == nullptr) return nb::none();
  const ir::Type type = value->type;
  const bool is_plain =
      type == ir::kBool || type == ir::kInt || type == ir::Type::of(Scalar::WeakFloat);
  if (value->is_constant && is_plain) return python_number(value);
  return nb::cast(ValueHandle{value, type});
}

nb::list all_out(const ir::Values& values) {
  nb::list objects;
  for (Value* value : values) objects.append(out(value));
  return objects;
}

/// How Python passes a parameter of this type.
template <typename Type>
using Passed = std::conditional_t<std::is_convertible_v<Type, const Value*> ||
                                      std::is_same_v<std::decay_t<Type>, ir::Values>,
                                  handle, Type>;

template <typename Type>
auto taken(Draft& draft, Passed<Type> passed) {
  if constexpr (std::is_convertible_v<Type, const Value*>) {
    return draft.in(passed);
  } else if constexpr (std::is_same_v<Passed<Type>, handle>) {
    return draft.all_in(passed);
  } else {
    return passed;
  }
}

/// A function of the front end as a method of the draft.
template <typename Result, typename Builder, typename... Types>
auto lifted(Result (*function)(Builder&, Types...)) {
  return [function](Draft& self, Passed<Types>... passed) {
    if constexpr (std::is_void_v<Result>) {
      function(self.build, taken<Types>(self, std::move(passed))...);
    } else {
      return out(function(self.build, taken<Types>(self, std::move(passed))...));
    }
  };
}

struct BranchHandle {
  Draft& draft;
  front::Branch branch;
};

struct LoopHandle {
  Draft& draft;
  front::Loop loop;
};

void bind_values(nb::module_& module) {
  nb::class_<ir::Type>(module, "Type")
      .def_ro("code", &ir::Type::scalar)
      .def_ro("lanes", &ir::Type::lanes)
      .def_prop_ro("is_float", [](ir::Type type) { return is_float(type.scalar); })
      .def_prop_ro("is_matrix", &ir::Type::is_matrix)
      .def("describe", &front::describe)
      .def(
          "__eq__", [](ir::Type left, ir::Type right) { return left == right; }, nb::is_operator());
  nb::class_<front::Paths>(module, "Paths")
      .def_prop_ro("type", &front::Paths::type)
      .def("join", &front::Paths::join)
      .def(
          "__eq__",
          [](const front::Paths& left, const front::Paths& right) { return left == right; },
          nb::is_operator());
  nb::class_<ValueHandle>(module, "Value").def_prop_ro("type", [](const ValueHandle& self) {
    return self.type;
  });
  module.attr("MAX_PRINTED_VALUES") = kMaxPrintedValues;
}

void bind_control(nb::module_& module) {
  nb::class_<BranchHandle>(module, "Branch")
      .def(
          "__init__",
          [](BranchHandle* self, Draft& draft, handle condition) {
            new (self) BranchHandle{draft, {draft.build, draft.in(condition)}};
          },
          nb::keep_alive<1, 2>())
      .def("enter", [](BranchHandle& self, int side) { self.branch.enter(side); })
      .def("close", [](BranchHandle& self, bool speculate) { self.branch.close(speculate); })
      .def("abandon", [](BranchHandle& self) { self.branch.abandon(); })
      .def("join", [](BranchHandle& self, const nb::list& if_true, const nb::list& if_false) {
        ir::Values results = self.draft.paths_in(if_true);
        for (std::size_t index = 0; index < results.size(); ++index) {
          results[index] = self.branch.join(results[index], self.draft.path_in(if_false[index]));
        }
        return all_out(results);
      });

  nb::class_<LoopHandle>(module, "Loop")
      .def(
          "__init__",
          [](LoopHandle* self, Draft& draft, handle range, std::vector<front::Paths> carried) {
            new (self) LoopHandle{draft, {draft.build, draft.all_in(range), std::move(carried)}};
          },
          nb::keep_alive<1, 2>())
      .def("enter_test", [](LoopHandle& self) { return all_out(self.loop.enter_test()); })
      .def("enter_body", [](LoopHandle& self) { return all_out(self.loop.enter_body()); })
      .def("continue_if", [](LoopHandle& self,
                             handle condition) { self.loop.continue_if(self.draft.in(condition)); })
      .def("close",
           [](LoopHandle& self, handle initial, handle next) {
             return all_out(
                 self.loop.close(self.draft.paths_in(initial), self.draft.paths_in(next)));
           })
      .def("abandon", [](LoopHandle& self) { self.loop.abandon(); })
      .def_static("behind", [](const ValueHandle& value, const nb::list& handles) {
        std::vector<const front::Loop*> loops;
        for (const handle each : handles) loops.push_back(&nb::cast<LoopHandle&>(each).loop);
        return front::Loop::behind(value.value, loops);
      });
}

void bind_function(nb::class_<Draft>& draft) {
  draft
      .def("__init__",
           [](Draft* self, const std::string& name, int math, int bounds) {
             new (self) Draft(name);
             self->function.math = static_cast<ir::MathMode>(math);
             self->function.bounds = static_cast<ir::BoundsMode>(bounds);
           })
      .def("add_file",
           [](Draft& self, const std::string& path) { self.function.files.push_back(path); })
      .def("add_parameter",
           [](Draft& self, std::string name, Scalar dtype, bool is_tensor) {
             const auto type = is_tensor ? ir::Type::buffer(dtype) : ir::Type::of(dtype);
             return out(self.function.add_parameter(std::move(name), type));
           })
      .def("locate", [](Draft& self, int file, int line, int column,
                        int end_column) { self.build.location = {file, line, column, end_column}; })
      .def("is_outermost",
           [](const Draft& self) { return self.build.region == self.function.body; })
      .def("effect",
           [](Draft& self, Opcode op, handle operands, const std::string& message) {
             self.build.append(op, self.all_in(operands), {}, {}, message);
           })
      .def("query",
           [](Draft& self, Opcode op, handle operands, ir::Numbers axis) {
             return out(self.build.make(op, ir::kInt, self.all_in(operands), std::move(axis)));
           })
      .def("find_range_like_constants",
           [](Draft& self, handle pairs) {
             std::vector<front::Retyping> retypings;
             for (const handle pair : pairs) {
               retypings.push_back({self.all_in(nb::object(pair[0])), nb::cast<bool>(pair[1])});
             }
             return front::find_range_like_constants(self.function, retypings);
           })
      .def("finish", [](Draft& self) { return front::finish(self.function); });
}

void bind_arithmetic(nb::class_<Draft>& draft) {
  draft.def("type_of", [](Draft& self, handle value) { return self.in(value)->type; })
      .def("paths_of",
           [](Draft& self, handle value) { return front::Paths(self.path_in(value, false)); })
      .def("any_int", [](const Draft&) { return front::Paths(ir::kInt); })
      .def("constant_of",
           [](Draft& self, handle object) {
             const Value* value = self.in(object);
             const bool is_known = value->is_constant && !value->type.is_vector();
             return is_known ? python_number(value) : nb::none();
           })
      .def("apply",
           [](Draft& self, Opcode op, const nb::args& operands) {
             return out(front::apply(self.build, op, self.all_in(operands)));
           })
      .def("where",
           [](Draft& self, handle mask, handle if_true, handle if_false) {
             return out(front::where(self.build, self.in(mask), self.path_in(if_true),
                                     self.path_in(if_false)));
           })
      .def("cast", lifted(front::cast))
      .def("bitcast", lifted(front::bitcast))
      .def("to_float", lifted(front::to_float))
      .def("to_index", lifted(front::to_index))
      .def("to_condition", lifted(front::to_condition))
      .def("require_scalar", lifted(front::require_scalar));
}

void bind_memory(nb::class_<Draft>& draft) {
  draft.def("declare_array", lifted(front::declare_array))
      .def("renew_array", lifted(front::renew_array))
      .def("use_rank", lifted(front::use_rank))
      .def("size", [](Draft& self, handle buffer) { return out(self.build.size(self.in(buffer))); })
      .def("load",
           [](Draft& self, handle buffer, handle indices, handle mask, handle other) {
             front::Address address{self.in(buffer), self.all_in(indices)};
             return out(front::load(self.build, std::move(address), self.in(mask), self.in(other)));
           })
      .def("store",
           [](Draft& self, handle buffer, handle indices, handle value, handle mask) {
             front::Address address{self.in(buffer), self.all_in(indices)};
             front::store(self.build, std::move(address), self.in(value), self.in(mask));
           })
      .def("write_back", lifted(front::write_back))
      .def("update", lifted(front::update));
}

void bind_collectives(nb::class_<Draft>& draft) {
  draft.def("arange", lifted(front::arange))
      .def("reduce_block", lifted(front::reduce_block))
      .def("collective", lifted(front::collective))
      .def("exchange", lifted(front::exchange))
      .def("matrix_fill", lifted(front::matrix_fill))
      .def("matrix_load",
           [](Draft& self, handle buffer, handle offset, handle stride) {
             const front::MatrixAddress address{self.in(buffer), self.in(offset), self.in(stride)};
             return out(front::matrix_load(self.build, address));
           })
      .def("matrix_store",
           [](Draft& self, handle buffer, handle offset, handle stride, handle matrix) {
             const front::MatrixAddress address{self.in(buffer), self.in(offset), self.in(stride)};
             front::matrix_store(self.build, address, self.in(matrix));
           })
      .def("matrix_mac", lifted(front::matrix_mac));
}

}  // namespace

void bind_front(nb::module_& module) {
  bind_values(module);
  nb::class_<Draft> draft(module, "Builder");
  bind_function(draft);
  bind_arithmetic(draft);
  bind_memory(draft);
  bind_collectives(draft);
  bind_control(module);
}

}  // namespace lanewise::bindings
