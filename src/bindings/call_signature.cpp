#include "bindings/call_signature.h"

#include <algorithm>
#include <bit>

#include "bindings/members.h"
#include "bindings/scalars.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using runtime::View;

constexpr int kMostDepth = 32;
constexpr std::size_t kMostWords = 100'000;

/// A class written in Python may call objects equal that a function can tell apart.
bool is_plain_value(nb::handle object) {
  PyTypeObject* type = Py_TYPE(object.ptr());
  return !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
         type->tp_hash != PyObject_HashNotImplemented;
}

bool is_same_object(const nb::object& a, const nb::object& b) {
  return a.is(b) || (a.type().is(b.type()) && is_plain_value(a) && a.equal(b));
}

}  // namespace

bool SignatureKey::equals(const SignatureKey& other) const {
  return words == other.words && std::ranges::equal(objects, other.objects, is_same_object);
}

CallSignature::CallSignature(std::pmr::memory_resource* memory)
    : key_{std::pmr::vector<std::uint64_t>(memory), std::pmr::vector<nb::object>(memory)},
      inputs_(memory) {
  key_.words.reserve(4 * runtime::kUsualParameters);
}

void CallSignature::add_tag(Tag tag, std::uint64_t detail) {
  key_.words.push_back(static_cast<std::uint64_t>(tag));
  key_.words.push_back(detail);
}

void CallSignature::add_object(nb::handle object) {
  const Py_hash_t hash = is_plain_value(object) ? PyObject_Hash(object.ptr())
                                                : reinterpret_cast<Py_hash_t>(object.ptr());
  if (hash == -1) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    throw UnsuitableArray("an array, or a constant that can be compared with a later call's",
                          describe_object(object));
  }
  add_tag(Tag::Object, static_cast<std::uint64_t>(hash));
  key_.objects.push_back(nb::borrow(object));
}

bool CallSignature::add_array(nb::handle value, std::size_t parameter) {
  if (!inputs_.emplace_back(value, parameter).array.open(value)) {
    inputs_.pop_back();
    return false;
  }
  add_tag(Tag::Input, static_cast<std::uint64_t>(Input::Kind::Array));
  return true;
}

bool CallSignature::add_int(nb::handle value, std::size_t parameter) {
  const std::optional<std::int64_t> integer = to_int64(value);
  if (!integer) return false;
  Input& input = inputs_.emplace_back(value, parameter);
  input.kind = Input::Kind::Int;
  input.argument.integer = *integer;
  add_tag(Tag::Input, static_cast<std::uint64_t>(input.kind));
  return true;
}

bool CallSignature::add_float(nb::handle value, std::size_t parameter) {
  const std::optional<double> real = to_double(value);
  if (!real) return false;
  Input& input = inputs_.emplace_back(value, parameter);
  input.kind = Input::Kind::Float;
  input.argument.real = *real;
  add_tag(Tag::Input, static_cast<std::uint64_t>(input.kind));
  return true;
}

bool CallSignature::add_simple(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) {
    add_tag(Tag::None);
  } else if (PyBool_Check(object)) {
    add_tag(Tag::Bool, object == Py_True ? 1 : 0);
  } else if (const auto integer = PyLong_CheckExact(object) ? to_int64(value) : std::nullopt) {
    add_tag(Tag::Int, static_cast<std::uint64_t>(*integer));
  } else if (PyFloat_CheckExact(object)) {
    // By its bits, because 0.0 and -0.0 give different results and a NaN must equal itself.
    add_tag(Tag::Float, std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(object)));
    has_float_constant_ = true;
  } else if (PyUnicode_CheckExact(object) || PyType_Check(object) || PyFunction_Check(object) ||
             Py_IS_TYPE(object, dtype_class.type())) {
    add_object(value);
  } else {
    return false;
  }
  return true;
}

void CallSignature::add_value(nb::handle value, std::size_t parameter, int depth) {
  if (depth > kMostDepth || key_.words.size() > 2 * kMostWords) {
    throw UnsuitableArray(
        concat("a value of at most ", kMostWords, " parts, nested at most ", kMostDepth, " deep"),
        "a larger one, or one that holds itself");
  }
  if (add_simple(value)) return;
  const bool is_sequence = PyTuple_CheckExact(value.ptr()) || PyList_CheckExact(value.ptr());
  if (!is_sequence && add_array(value, parameter)) return;

  add_tag(Tag::Begin);
  add_object(value.type());
  const bool is_container = visit_members(value, [&](nb::handle name, nb::handle member) {
    if (name.is_valid() && !add_simple(name)) add_object(name);
    add_value(member, parameter, depth + 1);
  });
  if (!is_container) {
    if (scalar_kind(value) == ScalarKind::Float) {
      add_simple(nb::float_(value));
    } else {
      if (PyAnySet_Check(value.ptr())) {
        for (const nb::handle member : value) add_simple(member);  // {1} equals {1.0}.
      }
      add_object(PySet_Check(value.ptr()) ? checked(PyFrozenSet_New(value.ptr()))
                                          : nb::borrow(value));
    }
  }
  add_tag(Tag::End);
}

const View* CallSignature::find_common_shape() const {
  const View* common = nullptr;
  for (const Input& input : inputs_) {
    if (input.kind != Input::Kind::Array || input.array.view().rank == 0) continue;
    const View& view = input.array.view();
    if (!view.contiguous) return nullptr;
    if (common != nullptr && !std::ranges::equal(common->extents(), view.extents())) return nullptr;
    common = &view;
  }
  return common;
}

void CallSignature::finish(SizePolicy policy) {
  key_.words.resize(key_.words.size() - input_words_);
  const std::size_t constant_words = key_.words.size();
  flattened_ = policy == SizePolicy::Elementwise ? find_common_shape() : nullptr;
  const bool with_unit_axes = policy != SizePolicy::Guarded && flattened_ == nullptr;
  key_.words.push_back(flattened_ != nullptr ? 1 : 0);
  for (Input& input : inputs_) {
    if (input.kind != Input::Kind::Array) continue;
    if (flattened_ != nullptr) {
      input.flatten(input.array.view());
    } else {
      input.sort_axes(input.array.view());
    }
    key_.words.push_back(input.layout_word(with_unit_axes));
    key_.words.push_back(input.order());
    // A user's function may call the array's methods, whose meaning is its library's, and ask for
    // its device.
    if (policy == SizePolicy::Guarded) {
      key_.words.push_back(reinterpret_cast<std::uintptr_t>(Py_TYPE(input.object.ptr())));
      key_.words.push_back(reinterpret_cast<std::uintptr_t>(input.array.device()));
    }
  }
  input_words_ = key_.words.size() - constant_words;
  key_.hash = 0;
  for (const std::uint64_t word : key_.words) key_.hash = key_.hash * 1000003 + word;
}

nb::list CallSignature::describe() const {
  nb::list descriptions;
  for (const Input& input : inputs_) {
    const auto kind = static_cast<int>(input.kind);
    if (input.kind != Input::Kind::Array) {
      descriptions.append(nb::make_tuple(input.parameter, kind, input.object));
      continue;
    }
    const View& view = *input.argument.view;
    nb::list shape;
    nb::list order;
    for (int axis = 0; axis < view.rank; ++axis) {
      shape.append(view.shape[axis]);
      order.append(input.source_axis(axis));
    }
    descriptions.append(nb::make_tuple(input.parameter, kind, input.object, view.dtype, shape,
                                       order, view.contiguous));
  }
  return descriptions;
}

}  // namespace lanewise::bindings
