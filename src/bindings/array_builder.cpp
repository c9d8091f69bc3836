// The builder of array graphs, which Python drives while it traces a function.

#include "bindings/module.h"
#include "graph/builder/builder.h"
#include "graph/sliding_windows.h"
#include "ir/label.h"
#include "runtime/array_program.h"

namespace lanewise::bindings {
namespace {

using graph::Size;
using graph::builder::GraphBuilder;
using ArrayValue = graph::builder::Array;
using Item = std::tuple<int, std::optional<Size>, std::optional<Size>, std::int64_t>;

void bind_array_values(nb::module_& module) {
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
      .def("sliding_windows", graph::sliding_windows);

  nb::class_<graph::Graph>(module, "ArrayGraph")
      .def("__str__", [](const graph::Graph& self) { return graph::to_string(self); })
      .def("__eq__", [](const graph::Graph& a, const graph::Graph& b) { return a == b; })
      .def("writes", [](const graph::Graph& self, std::size_t argument) {
        return argument < self.arguments.size() && runtime::ArrayProgram(self).writes(argument);
      });
}

ArrayValue tensor_argument(GraphBuilder& self, const std::string& name, ir::Scalar dtype,
                           const std::vector<std::pair<std::int64_t, int>>& sizes,
                           bool contiguous) {
  std::vector<graph::builder::Axis> axes;
  axes.reserve(sizes.size());
  for (const auto& [size, kind] : sizes) {
    axes.push_back({size, static_cast<graph::builder::Axis::Kind>(kind)});
  }
  return self.tensor_argument(name, dtype, axes, contiguous);
}

ArrayValue subscript(GraphBuilder& self, const ArrayValue& value, const std::vector<Item>& items) {
  std::vector<graph::builder::Subscript> subscripts;
  subscripts.reserve(items.size());
  for (const auto& [kind, start, stop, step] : items) {
    subscripts.push_back({static_cast<graph::builder::Subscript::Kind>(kind), start, stop, step});
  }
  return self.subscript(value, subscripts);
}

void bind_inputs(nb::class_<GraphBuilder>& builder) {
  builder.def("tensor_argument", tensor_argument)
      .def("integer_argument", &GraphBuilder::integer_argument)
      .def("float_argument", &GraphBuilder::float_argument)
      .def("decide",
           [](GraphBuilder& self, int relation, const Size& left, const Size& right) {
             return self.decide(static_cast<graph::Relation>(relation), left, right);
           })
      .def("specialize", &GraphBuilder::specialize)
      .def("example", &GraphBuilder::example)
      .def("differs_by_chunk", &GraphBuilder::differs_by_chunk)
      .def("boolean", &GraphBuilder::boolean)
      .def("integer", &GraphBuilder::integer)
      .def("floating", &GraphBuilder::floating)
      .def("constant", &GraphBuilder::constant)
      .def("full", &GraphBuilder::full)
      .def("arange", &GraphBuilder::arange);
}

void bind_operations(nb::class_<GraphBuilder>& builder) {
  builder.def("reshape", &GraphBuilder::reshape)
      .def("strides", &GraphBuilder::strides)
      .def("copy", &GraphBuilder::copy)
      .def("is_run", &GraphBuilder::is_run)
      .def("permute", &GraphBuilder::permute)
      .def("broadcast_to", &GraphBuilder::broadcast_to)
      .def("subscript", subscript)
      .def("apply", &GraphBuilder::apply)
      .def("astype", &GraphBuilder::astype)
      .def("detach", &GraphBuilder::detach)
      .def("concat", &GraphBuilder::concat)
      .def("take", &GraphBuilder::take)
      .def(
          "reduce",
          [](GraphBuilder& self, int kind, const ArrayValue& value,
             const graph::builder::Axes& axes, bool keep) {
            return self.reduce(static_cast<graph::Reduction>(kind), value, axes, keep);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("mean", &GraphBuilder::mean, nb::arg(), nb::arg().none(), nb::arg())
      .def("variance", &GraphBuilder::variance, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("matmul", &GraphBuilder::matmul)
      .def("assign", &GraphBuilder::assign)
      .def("add_result", &GraphBuilder::add_result);
}

}  // namespace

void bind_array_builder(nb::module_& module) {
  bind_array_values(module);
  nb::class_<GraphBuilder> builder(module, "ArrayBuilder");
  builder
      .def("__init__",
           [](GraphBuilder* self, const std::string& name, bool strict) {
             std::construct_at(self, name, strict ? ir::MathMode::Strict : ir::MathMode::Fast);
           })
      .def("locate",
           [](GraphBuilder& self, const std::string& file, int line, int column, int end_column,
              const std::string& label) {
             self.locate({ir::file_entry(file, label), line, column, end_column});
           })
      .def("begin_chunks", &GraphBuilder::begin_chunks)
      .def("begin_body", &GraphBuilder::begin_body)
      .def("end_body", &GraphBuilder::end_body)
      .def("end_chunks", &GraphBuilder::end_chunks)
      .def("finish", &GraphBuilder::finish);
  bind_inputs(builder);
  bind_operations(builder);
}

}  // namespace lanewise::bindings
