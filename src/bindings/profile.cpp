// The native half of `lanewise.Profile`.
#include "runtime/profile.h"

#include "bindings/module.h"
#include "bindings/python.h"

namespace lanewise::bindings {
namespace {

using runtime::Profile;

nb::list totals_of(const Profile& profile) {
  nb::list rows;
  for (const Profile::Totals& totals : profile.totals()) {
    rows.append(nb::make_tuple(to_str(totals.name), totals.calls, totals.seconds, totals.shortest,
                               totals.longest, totals.bytes, totals.flops));
  }
  return rows;
}

nb::list events_of(const Profile& profile) {
  // The totals are taken second, so that they name every event's kernel.
  const std::vector<Profile::Event> events = profile.events();
  std::vector<nb::object> names;
  for (const Profile::Totals& totals : profile.totals()) names.push_back(to_str(totals.name));
  nb::list rows;
  for (const Profile::Event& event : events) {
    const auto [x, y, z] = event.grid;
    rows.append(nb::make_tuple(names[event.kernel], nb::make_tuple(x, y, z), event.start,
                               event.seconds, event.bytes, event.thread));
  }
  return rows;
}

}  // namespace

void bind_profile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def("start", &Profile::start)
      .def("stop", &Profile::stop)
      .def("totals", totals_of)
      .def("events", events_of);
}

}  // namespace lanewise::bindings
