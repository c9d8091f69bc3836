// The builder of array graphs, which Python drives while it traces a function.

#include "bindings/module.h"
#include "graph/builder/builder.h"
#include "graph/call.h"
#include "graph/strided_view.h"

namespace lanewise::bindings {

void bind_array_builder(nb::module_& module) {
  using graph::Size;
  using graph::builder::GraphBuilder;
  using ArrayValue = graph::builder::Array;
  nb::class_<Size>(module, "Size")
      .def(nb::init_implicit<std::int64_t>())
      .def("constant", &Size::constant)
      .def("add", [](const Size& a, const Size& b) { return a + b; })
      .def("sub", [](const Size& a, const Size& b) { return a - b; })
      .def("mul", [](const Size& a, const Size& b) { return a * b; })
      .def("floordiv", [](const Size& a, const Size& b) { return graph::floor_div(a, b); })
      .def("mod", [](const Size& a, const Size& b) { return graph::mod(a, b); })
      .def("min", [](const Size& a, const Size& b) { return graph::min(a, b); })
      .def("max", [](const Size& a, const Size& b) { return graph::max(a, b); });

  nb::class_<ArrayValue>(module, "ArrayValue")
      .def_prop_ro("shape", [](const ArrayValue& self) { return self.shape(); })
      .def_prop_ro("rank", &ArrayValue::rank)
      .def_ro("dtype", &ArrayValue::dtype)
      .def_ro("storage", &ArrayValue::storage)
      .def_ro("weak", &ArrayValue::weak)
      .def("strided_view", graph::strided_view);

  nb::class_<graph::Graph>(module, "ArrayGraph")
      .def("__str__", [](const graph::Graph& self) { return graph::to_string(self); })
      .def("__eq__", [](const graph::Graph& a, const graph::Graph& b) { return a == b; })
      .def("writes", [](const graph::Graph& self, std::size_t argument) {
        return argument < self.arguments.size() && graph::written_arguments(self)[argument];
      });

  nb::class_<GraphBuilder>(module, "ArrayBuilder")
      .def(nb::init<std::string, ir::MathMode>())
      .def("locate", &GraphBuilder::locate)
      .def("begin_operation", &GraphBuilder::begin_operation)
      .def("tensor_argument", &GraphBuilder::tensor_argument)
      .def("integer_argument", &GraphBuilder::integer_argument)
      .def("float_argument", &GraphBuilder::float_argument)
      .def("decide", &GraphBuilder::decide)
      .def("specialize", &GraphBuilder::specialize)
      .def("example", &GraphBuilder::example)
      .def("differs_by_chunk", &GraphBuilder::differs_by_chunk)
      .def("boolean", &GraphBuilder::boolean)
      .def("integer", &GraphBuilder::integer)
      .def("floating", &GraphBuilder::floating)
      .def("constant", &GraphBuilder::constant)
      .def("full", &GraphBuilder::full)
      .def("arange", &GraphBuilder::arange)
      .def("reshape", &GraphBuilder::reshape)
      .def("strides", &GraphBuilder::strides)
      .def("copy", &GraphBuilder::copy)
      .def("is_run", &GraphBuilder::is_run)
      .def("permute", &GraphBuilder::permute)
      .def("broadcast_to", &GraphBuilder::broadcast_to)
      .def("subscript", &GraphBuilder::subscript)
      .def("apply", &GraphBuilder::apply)
      .def("astype", &GraphBuilder::astype)
      .def("detach", &GraphBuilder::detach)
      .def("stored", &GraphBuilder::stored)
      .def("begin_rule", &GraphBuilder::begin_rule)
      .def("end_rule", &GraphBuilder::end_rule)
      .def("concat", &GraphBuilder::concat)
      .def("take", &GraphBuilder::take)
      .def("take_along", &GraphBuilder::take_along)
      .def("bitcast", &GraphBuilder::bitcast)
      .def("unfilled", &GraphBuilder::unfilled)
      .def("scatter", &GraphBuilder::scatter)
      .def("reduce", &GraphBuilder::reduce, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("mean", &GraphBuilder::mean, nb::arg(), nb::arg().none(), nb::arg())
      .def("variance", &GraphBuilder::variance, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("matmul", &GraphBuilder::matmul)
      .def("assign", &GraphBuilder::assign)
      .def("require", &GraphBuilder::require)
      .def("add_result", &GraphBuilder::add_result)
      .def("begin_chunks", &GraphBuilder::begin_chunks)
      .def("begin_body", &GraphBuilder::begin_body)
      .def("end_body", &GraphBuilder::end_body)
      .def("end_chunks", &GraphBuilder::end_chunks)
      .def("begin_trust", &GraphBuilder::begin_trust)
      .def("end_trust", &GraphBuilder::end_trust)
      .def("finish", &GraphBuilder::finish);
}

}  // namespace lanewise::bindings
