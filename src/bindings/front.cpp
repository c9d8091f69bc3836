// The typed builder of src/front, for the reader. None is a null value.

#include <nanobind/operators.h>

#include "bindings/module.h"
#include "front/arithmetic.h"
#include "front/collectives.h"
#include "front/draft.h"
#include "front/finish.h"
#include "front/memory.h"
#include "front/types.h"
#include "ir/site.h"
#include "support/limits.h"

namespace nanobind::detail {

template <>
struct type_caster<lanewise::front::Operand> {
  NB_TYPE_CASTER(lanewise::front::Operand, const_name("object"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyBool_Check(source.ptr())) {
      value = source.is(Py_True);
    } else if (PyLong_Check(source.ptr())) {
      const std::uint64_t bits = PyLong_AsUnsignedLongLongMask(source.ptr());
      value = static_cast<std::int64_t>(bits);
      if (PyLong_CheckExact(source.ptr()) && !source.equal(int_(std::get<std::int64_t>(value)))) {
        value = lanewise::front::WideInt{bits, source.equal(int_(bits))};
      }
    } else if (PyFloat_Check(source.ptr())) {
      value = PyFloat_AsDouble(source.ptr());
    } else if (source.is_none()) {
      value = {};
    } else {
      return try_cast(source, value.emplace<lanewise::front::Handle>());
    }
    return true;
  }
};

}  // namespace nanobind::detail

namespace lanewise::bindings {

void bind_front(nb::module_& module) {
  using front::broadcasting, front::Draft, front::lifted, front::Operand, front::Operands;
  using Branch = front::DraftBranch;
  using Loop = front::DraftLoop;
  // Of the right side of an `==`, only the type counts.
  nb::class_<ir::Type>(module, "Type")
      .def_ro("code", &ir::Type::scalar)
      .def_ro("lanes", &ir::Type::lanes)
      .def_prop_ro("is_float", [](ir::Type type) { return is_float(type.scalar); })
      .def_prop_ro("is_matrix", &ir::Type::is_matrix)
      .def("describe", &front::describe)
      .def(nb::self == ir::kInt);
  nb::class_<front::Paths>(module, "Paths")
      .def_prop_ro("type", &front::Paths::type)
      .def("join", &front::Paths::join)
      .def(nb::self == front::Paths(ir::kInt));
  nb::class_<front::Handle>(module, "Value")
      .def_ro("type", &front::Handle::type, nb::rv_policy::copy)
      .def_prop_ro("shape",
                   [](const front::Handle& self) { return nb::tuple(nb::cast(self.shape)); });
  module.attr("TAKE_FAILURE") = ir::kTakeFailure;
  module.attr("MAX_PRINTED_VALUES") = kMaxPrintedValues;

  nb::class_<Branch>(module, "Branch")
      .def(nb::init<Draft&, const Operand&>(), nb::keep_alive<1, 2>())
      .def("enter", &Branch::enter)
      .def("close", &Branch::close)
      .def("abandon", &Branch::abandon)
      .def("join", &Branch::join_all);
  nb::class_<Loop>(module, "Loop")
      .def(nb::init<Draft&, const Operands&, std::vector<front::Paths>>(), nb::keep_alive<1, 2>())
      .def("enter_test", [](Loop& self) { return front::out(self.enter_test()); })
      .def("enter_body", [](Loop& self) { return front::out(self.enter_body()); })
      .def("continue_if",
           [](Loop& self, const Operand& test) { self.continue_if(self.draft.in(test)); })
      .def("close", &Loop::close_with)
      .def("abandon", &Loop::abandon)
      .def_static("behind", Loop::behind_handle);

  nb::class_<Draft>(module, "Builder")
      .def(nb::init<std::string, ir::MathMode, ir::BoundsMode>())
      .def("add_file", &Draft::add_file)
      .def("add_parameter", &Draft::add_parameter)
      .def("locate", &Draft::locate)
      .def("is_outermost", [](Draft& self) { return self.build.region == self.function.body; })
      .def("effect", &Draft::effect)
      .def("query", &Draft::query)
      .def("find_range_like_constants", &Draft::find_range_like_constants)
      .def("finish", [](Draft& self) { return front::finish(self.function); })
      .def("type_of", [](Draft& self, const Operand& value) { return self.in(value)->type; })
      .def("paths_of", &Draft::paths_of)
      .def("any_int", [](const Draft&) { return front::Paths(ir::kInt); })
      .def("constant_of", &Draft::constant_of)
      .def("apply",
           [](Draft& self, ir::Opcode op, const nb::args& operands) {
             return self.apply(op, nb::cast<Operands>(operands));
           })
      .def("where", &Draft::where)
      .def("cast", broadcasting(front::cast))
      .def("bitcast", broadcasting(front::bitcast))
      .def("to_float", broadcasting(front::to_float))
      .def("to_index", broadcasting(front::to_index))
      .def("to_condition", lifted(front::to_condition))
      .def("require_scalar", lifted(front::require_scalar))
      .def("declare_array", lifted(front::declare_array))
      .def("declare_scratch", lifted(front::declare_scratch))
      .def("renew_array", lifted(front::renew_array))
      .def("use_rank", lifted(front::use_rank))
      .def("load", broadcasting(front::load))
      .def("store", broadcasting(front::store))
      .def("write_back", lifted(front::write_back))
      .def("update", broadcasting(front::update))
      .def("size", &Draft::size_of)
      .def("arange", lifted(front::arange))
      .def("reduce_block", lifted(front::reduce_block))
      .def("common_shape", &Draft::common_shape)
      .def("reshape", &Draft::reshape)
      .def("broadcast", lifted(front::broadcast))
      .def("rearrange", lifted(front::rearrange))
      .def("take_lanes", lifted(front::take_lanes))
      .def("along_axis", lifted(front::along_axis))
      .def("dot", lifted(front::dot))
      .def("collective", lifted(front::collective))
      .def("exchange", lifted(front::exchange))
      .def("matrix_fill", lifted(front::matrix_fill))
      .def("matrix_load", lifted(front::matrix_load))
      .def("matrix_store", lifted(front::matrix_store))
      .def("matrix_mac", lifted(front::matrix_mac));
}

}  // namespace lanewise::bindings
