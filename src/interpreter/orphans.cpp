#include "interpreter/orphans.h"

#include <unordered_map>

#include "runtime/threads.h"

namespace lanewise::interpreter {
namespace {

auto& watched_caches() {
  using Caches =
      std::unordered_map<const WatchedCache*, std::function<void(const WatchedCache::Visit&)>>;
  // Python may free objects after static ones have been destroyed.
  return runtime::immortal<Caches>();
}

void for_each_anchored(const WatchedCache::Visit& visit) {
  for (const auto& [cache, for_each_entry] : watched_caches()) {
    for_each_entry([&](const CacheEntry& entry) {
      if (!entry.guard.anchors.empty()) visit(entry);
    });
  }
}

/// Each drop holds its entry, so none dies until all are out, since that may run any code.
template <typename IsLost>
void drop_anchored(const IsLost& is_lost) {
  std::vector<std::function<void()>> drops;
  for_each_anchored([&](const CacheEntry& entry) {
    if (std::ranges::any_of(entry.guard.anchors, is_lost)) drops.push_back(entry.drop);
  });
  for (const auto& drop : drops) drop();
}

/// The objects that anchored traces lead to, and which of them anything else leads to. It runs no
/// Python code. An object that it does not look into counts as held by something else.
class Census {
 public:
  Census() {
    Visitor counter{count, this};
    for_each_anchored([&](const CacheEntry& entry) {
      for (const Reference& each : entry.guard.anchors) {
        if (!each.is_dead()) add(each.get().ptr());
      }
    });
    for_each_anchored([&](const CacheEntry& entry) { entry.traverse(counter); });
    follow(count);
    std::erase_if(unheld_, [&](const auto& entry) {
      const bool is_held = Py_REFCNT(entry.first) > entry.second;
      if (is_held) pending_.push_back(entry.first);
      return is_held;
    });
    follow(mark_held);
  }

  bool is_orphan(nb::handle object) const { return unheld_.contains(object.ptr()); }

 private:
  /// Modules, and classes other than anchors, would lead to the whole heap.
  static bool is_followed(PyObject* object) {
    static PyObject* const key = PyUnicode_InternFromString("__builtins__");
    if (PyObject_IS_GC(object) == 0 || PyType_Check(object) || PyModule_Check(object)) return false;
    if (!PyDict_CheckExact(object)) return true;
    PyObject* name = nullptr;
    for (Py_ssize_t next = 0; next < kKeysOfModule && PyDict_Next(object, &next, &name, nullptr);) {
      if (name == key) return false;
    }
    return true;
  }

  Py_ssize_t& add(PyObject* object) {
    const auto [entry, is_new] = unheld_.try_emplace(object, 0);
    if (is_new) pending_.push_back(object);
    return entry->second;
  }

  static int count(PyObject* object, void* context) {
    auto& census = *static_cast<Census*>(context);
    if (census.unheld_.contains(object) || is_followed(object)) ++census.add(object);
    return 0;
  }

  static int mark_held(PyObject* object, void* context) {
    auto& census = *static_cast<Census*>(context);
    if (census.unheld_.erase(object) != 0) census.pending_.push_back(object);
    return 0;
  }

  void follow(visitproc visit) {
    const SaveAndRestore hiding(is_hiding_anchored, true);
    while (!pending_.empty()) {
      PyObject* object = pending_.back();
      pending_.pop_back();
      if (PyObject_GC_IsTracked(object) != 0) Py_TYPE(object)->tp_traverse(object, visit, this);
    }
  }

  /// A module's dict has `__builtins__` among its first keys.
  static constexpr Py_ssize_t kKeysOfModule = 12;

  /// With the number of references to each that have been found.
  std::unordered_map<PyObject*, Py_ssize_t> unheld_;
  std::vector<PyObject*> pending_;
};

/// A native function, which neither the observer nor a debugger sees run.
template <void (*Act)(PyObject* arguments)>
nb::handle as_callback() {
  const auto run = [](PyObject* /*self*/, PyObject* arguments) -> PyObject* {
    try {
      Act(arguments);
      Py_RETURN_NONE;
    } catch (const std::exception&) {
      set_python_error(std::current_exception());
      return nullptr;
    }
  };
  static PyMethodDef definition{"drop_traces", run, METH_VARARGS, nullptr};
  return checked(PyCFunction_New(&definition, nullptr)).release();
}

void after_death(PyObject* /*arguments*/) {
  drop_anchored(std::mem_fn(&Reference::is_dead));
}

void around_collection(PyObject* arguments) {
  constexpr int kOldestGeneration = 2;
  const nb::handle given = arguments;
  const bool is_full = nb::cast<int>(given[1]["generation"]) == kOldestGeneration;
  if (is_full && to_text(given[0]) == "start") drop_orphans();
}

/// PyTorch cannot swap a tensor that has a weak reference.
bool can_anchor(nb::handle object) {
  PyTypeObject* type = Py_TYPE(object.ptr());
  if (type == dtype_class.type()) return false;
  if (PyType_Check(object.ptr())) {
    const auto flags = PyType_GetFlags(reinterpret_cast<PyTypeObject*>(object.ptr()));
    return (flags & Py_TPFLAGS_HEAPTYPE) != 0 && (flags & Py_TPFLAGS_IMMUTABLETYPE) == 0;
  }
  return PyFunction_Check(object.ptr()) ||
         (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) != 0 &&
          _PyType_Lookup(type, nb::str("__dlpack__").ptr()) == nullptr);
}

/// Leaves out the plain functions and built-in operations that nearly every kernel names.
void add_anchors(Dependencies& guard, nb::handle object, nb::handle plain_class) {
  PyObject* raw = object.ptr();
  if (PyTuple_CheckExact(raw)) {
    for (PyObject* item : items_of(raw)) add_anchors(guard, item, plain_class);
    return;
  }
  const bool is_plain =
      PyFunction_Check(raw)
          ? PyFunction_GET_CLOSURE(raw) == nullptr && PyFunction_GET_DEFAULTS(raw) == nullptr
          : PyObject_TypeCheck(raw, reinterpret_cast<PyTypeObject*>(plain_class.ptr())) != 0;
  if (!is_plain && (PyMethod_Check(raw) || can_anchor(object))) guard.anchors.emplace_back(object);
}

/// Gives the callback for an anchor's death.
nb::handle watch_collections() {
  static nb::handle on_death;
  if (!on_death.is_valid()) {
    on_death = as_callback<after_death>();
    nb::module_::import_("gc").attr("callbacks").attr("append")(as_callback<around_collection>());
  }
  return on_death;
}

}  // namespace

WatchedCache::WatchedCache(std::function<void(const Visit&)> for_each_entry) {
  watched_caches().emplace(this, std::move(for_each_entry));
}

WatchedCache::~WatchedCache() {
  watched_caches().erase(this);
}

bool anchor(Dependencies& guard, std::span<const nb::handle> keys, nb::handle plain_class) {
  for (const nb::handle key : keys) add_anchors(guard, key, plain_class);
  const bool is_in_key = !guard.anchors.empty();
  for (const nb::handle value : guard.variables()) add_anchors(guard, value, plain_class);
  if (!guard.anchors.empty()) watch_collections();
  return is_in_key;
}

void anchor(Dependencies& guard, std::span<Reference> objects) {
  const nb::handle on_death = watch_collections();
  std::vector<nb::handle> needed = guard.owners();
  for (const Reference& object : objects) needed.push_back(object.get());
  std::unordered_map<PyObject*, Reference> anchors;
  for (const nb::handle object : needed) {
    if (!can_anchor(object)) continue;
    const auto [entry, is_new] = anchors.try_emplace(object.ptr(), object, on_death);
    if (is_new) guard.anchors.push_back(entry->second);
  }
  // The trace's last strong reference to an anchor must not go before it is in order.
  const nb::object kept = tuple_of(needed, [](nb::handle each) { return nb::borrow(each); });
  const auto weaken = [&](Reference& reference) {
    const auto found = anchors.find(reference.get().ptr());
    if (found != anchors.end()) reference = found->second;
  };
  std::ranges::for_each(objects, weaken);
  guard.for_each_reference(weaken);
}

void drop_orphans() {
  const Census census;
  drop_anchored(
      [&](const Reference& each) { return each.is_dead() || census.is_orphan(each.get()); });
}

}  // namespace lanewise::interpreter
