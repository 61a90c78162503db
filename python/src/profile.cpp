// The profiler and detect_nan.
#include "weft/profile.hpp"

#include "bind.hpp"

namespace weft::python {

void bind_profile(nb::module_& core) {
  using Row = nb::typed<nb::tuple, std::string, std::string, int64_t, double, int64_t, double>;
  nb::class_<Profile>(core, "Profile")
      .def(nb::init<>())
      .def("stop", &Profile::stop)
      .def("table", &Profile::table)
      .def("save", [](const Profile& self, const nb::bytes& path) { self.save({path.c_str(), path.size()}); })
      .def("kernels", [](const Profile& self) {
        std::vector<Row> rows;
        for (const auto& [name, device, calls, seconds, bytes, operations] : self.kernels())
          rows.emplace_back(nb::make_tuple(name, device.name(), calls, seconds, bytes, operations));
        return rows;
      });
  core.def("detecting_nan", [](bool starts) {
    thread_local std::vector<std::unique_ptr<NanDetection>> scopes;
    if (starts) {
      scopes.push_back(std::make_unique<NanDetection>());
    } else if (!scopes.empty()) {
      scopes.pop_back();
    }
  });
}

}  // namespace weft::python
