#include "interpreter/pins.h"

#include <unordered_map>

#include "interpreter/torch.h"
#include "runtime/foreign_view.h"

namespace lanewise::interpreter {
namespace {

constexpr int kMostBases = 64;

constinit Lazy make_alias(torch::helpers, "alias_storage");
constinit Lazy untyped_storage(torch::helpers, "untyped_storage");
constinit Lazy storage_address(torch::helpers, "storage_address");
constinit Lazy storage_bytes(torch::helpers, "storage_bytes");
constinit Lazy is_shared_storage(torch::helpers, "is_shared");

void swap_memory(nb::handle storage, nb::handle other) {
  static PyObject* const name = PyUnicode_InternFromString("_swap_data_ptr_");
  checked(PyObject_CallMethodOneArg(storage.ptr(), name, other.ptr()));
}

std::uintptr_t memory_of(nb::handle storage) {
  return nb::cast<std::uintptr_t>(storage_address(storage));
}

/// The storage and an alias of it have changed places: the keeper owns the memory, and the storage
/// only points to it. It lives in a capsule, so that it is found, shared and ended under the GIL.
struct Custody {
  nb::object storage;
  nb::object keeper;
  std::uintptr_t address;
  PyObject* capsule = nullptr;
};

/// The latest of each storage.
std::unordered_map<PyObject*, const Custody*> custodies;

void end_custody(void* pointer) noexcept {
  std::unique_ptr<Custody> custody(static_cast<Custody*>(pointer));
  const auto latest = custodies.find(custody->storage.ptr());
  if (latest == custodies.end() || latest->second != custody.get()) return;
  custodies.erase(latest);
  const nb::error_scope pending;
  try {
    if (memory_of(custody->storage) == custody->address) {
      swap_memory(custody->storage, custody->keeper);
    }
  } catch (const std::exception&) {
    custody->keeper.release();  // The storage may still point to its memory.
  }
}

}  // namespace

Pin pin_numpy(nb::handle array) {
  static PyObject* const name = PyUnicode_InternFromString("base");
  nb::object owner = nb::borrow(array);
  // `as_strided` puts an object of another class between a view and its base.
  for (int depth = 0; depth < kMostBases; ++depth) {
    nb::object base = nb::getattr(owner, name, nb::none());
    if (base.is_none()) break;
    owner = std::move(base);
  }
  const bool is_array = PyObject_TypeCheck(owner.ptr(), numpy_array.type()) != 0;
  if (!is_array && torch::is_tensor(owner)) {
    return std::make_shared<Pins>(Pins{keep(array), TorchStorage(owner).pin()});
  }
  // NumPy never resizes an array that has a weak reference, even with `refcheck=False`. Anything
  // else, such as a memory map, stays open while its buffer is out.
  if (!is_array && PyObject_CheckBuffer(owner.ptr()) == 0) return keep(array);
  return keep(nb::make_tuple(array, checked(is_array ? PyWeakref_NewRef(owner.ptr(), nullptr)
                                                     : PyMemoryView_FromObject(owner.ptr()))));
}

TorchStorage::TorchStorage(nb::handle tensor) : object_(untyped_storage(tensor)) {}

bool TorchStorage::holds(const runtime::View& view) const {
  return lies_within(view, memory_of(object_), nb::cast<std::uintptr_t>(storage_bytes(object_)));
}

Pin TorchStorage::pin() const {
  // Shared memory never moves, and a GPU's is freed in the order of the stream that we use.
  if (is_shared_storage(object_).is(Py_True)) return keep(object_);
  // This is Python, so it comes before anything is asked that another thread could change.
  const nb::object alias = make_alias(object_);
  const std::uintptr_t address = memory_of(object_);
  const auto known = custodies.find(object_.ptr());
  if (known != custodies.end() && known->second->address == address) {
    return keep(known->second->capsule);
  }
  if (alias.is_none() || memory_of(alias) != address) return keep(object_);

  swap_memory(object_, alias);
  auto* custody = std::make_unique<Custody>(Custody{object_, alias, address}).release();
  const nb::capsule capsule(custody, end_custody);
  custody->capsule = capsule.ptr();
  custodies[object_.ptr()] = custody;
  return keep(capsule);
}

std::shared_ptr<const Loan> Loan::of(nb::handle lender, bool is_parameter) {
  const nb::object detached = torch::helpers.ask("detach", lender);
  const TorchStorage memory(detached);
  auto loan = std::make_unique<Loan>(Loan{detached, memory, memory.pin()});
  if (is_parameter) loan->parameter = nb::borrow(lender);
  const nb::capsule owner(loan.release(), [](void* held) noexcept {
    std::default_delete<Loan>()(static_cast<Loan*>(held));
  });
  return {keep(owner), static_cast<const Loan*>(owner.data())};
}

}  // namespace lanewise::interpreter
