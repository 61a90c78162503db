// The functions of weft.h. No exception leaves them.
#include <algorithm>
#include <cstdio>
#include <utility>

#include "c/served.hpp"
#include "core/check.hpp"
#include "frozen/traps.hpp"
#include "io/text.hpp"

struct weft_model : weft::c::Served {
  using Served::Served;
};

namespace weft::c {
namespace {

// Of a fixed size, so that it can also say that memory has run out.
thread_local std::array<char, 4096> last_error{};

template <class Result, class Action>
Result guarded(const char* function, Result failure, const Action& action) noexcept {
  const auto note = [&](const char* cause) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
  };
  try {
    return action();
  } catch (const std::bad_alloc&) {
    note("out of memory.");
  } catch (const std::exception& error) {
    note(error.what());
  } catch (...) {
    note("an unknown error.");
  }
  return failure;
}

template <class T>
T& given(T* pointer, const char* name) {
  if (pointer == nullptr) fail<ValueError>("{} is NULL.", name);
  return *pointer;
}

const OnnxPort& port_at(const std::vector<OnnxPort>& ports, int index) {
  if (index < 0 || index >= std::ssize(ports))
    fail<IndexError>("the index is {}, but there are {}.", index, ports.size());
  return ports[index];
}

void* data_of(const weft_array& array, const OnnxPort& port) {
  if (array.data == nullptr && std::count(array.shape, array.shape + array.rank, 0) == 0)
    fail<ValueError>("the data of {} is NULL.", io::quote(port.name));
  return array.data;
}

void run(const Served& model, const Prepared& prepared, const weft_array* inputs, const weft_array* outputs) {
  thread_local std::vector<void*> kept;
  std::vector<void*>& addresses = kept;
  addresses.clear();
  for (size_t i = 0; i < prepared.inputs.size(); ++i)
    addresses.push_back(data_of(inputs[i], model.inputs[i]));
  for (size_t i = 0; i < prepared.outputs.size(); ++i) {
    if (!same_form(prepared.outputs[i], outputs[i])) {
      fail<ValueError>("for these inputs the output {} is {}, but its array is {}. weft_prepare sets that.",
                       io::quote(model.outputs[i].name), to_string(prepared.outputs[i]),
                       to_string(outputs[i]));
    }
    addresses.push_back(data_of(outputs[i], model.outputs[i]));
  }
  prepared.call.run(addresses.data(), addresses.data() + prepared.inputs.size());
}

void check_arrays(const Served& model, const weft_array* inputs, const weft_array* outputs) {
  if (!model.inputs.empty()) given(inputs, "the list of inputs");
  given(outputs, "the list of outputs");
}

}  // namespace
}  // namespace weft::c

using weft::c::given;
using weft::c::guarded;

weft_model* weft_open(const char* path, const char* device) {
  return guarded<weft_model*>(__func__, nullptr, [&] {
    const weft::detail::WithoutTraps quiet;
    return new weft_model(&given(path, "the path"), device != nullptr ? device : "cpu");
  });
}

void weft_close(weft_model* model) {
  const weft::detail::WithoutTraps quiet;
  delete model;
}

int weft_input_count(const weft_model* model) {
  return guarded(__func__, -1, [&] { return static_cast<int>(given(model, "the model").inputs.size()); });
}

int weft_output_count(const weft_model* model) {
  return guarded(__func__, -1, [&] { return static_cast<int>(given(model, "the model").outputs.size()); });
}

const char* weft_input_name(const weft_model* model, int index) {
  return guarded<const char*>(__func__, nullptr, [&] {
    return weft::c::port_at(given(model, "the model").inputs, index).name.c_str();
  });
}

const char* weft_output_name(const weft_model* model, int index) {
  return guarded<const char*>(__func__, nullptr, [&] {
    return weft::c::port_at(given(model, "the model").outputs, index).name.c_str();
  });
}

const char* weft_metadata(const weft_model* model, const char* key) {
  return guarded<const char*>(__func__, nullptr, [&] {
    const auto found = given(model, "the model").metadata.find(&given(key, "the key"));
    if (found == model->metadata.end())
      weft::fail<weft::ValueError>("the model has no entry {}.", weft::io::quote(key));
    return found->second.c_str();
  });
}

int weft_input(const weft_model* model, int index, weft_array* array) {
  return guarded(__func__, 1, [&] {
    given(array, "the array") = weft::c::describe(weft::c::port_at(given(model, "the model").inputs, index));
    return 0;
  });
}

int weft_output(const weft_model* model, int index, weft_array* array) {
  return guarded(__func__, 1, [&] {
    given(array, "the array") = weft::c::describe(weft::c::port_at(given(model, "the model").outputs, index));
    return 0;
  });
}

int weft_prepare(weft_model* model, const weft_array* inputs, weft_array* outputs) {
  return guarded(__func__, 1, [&] {
    weft::c::check_arrays(given(model, "the model"), inputs, outputs);
    model->with_call(inputs, [&](const weft::c::Prepared& prepared) {
      for (size_t i = 0; i < prepared.outputs.size(); ++i)
        outputs[i].data = std::exchange(outputs[i], prepared.outputs[i]).data;
    });
    return 0;
  });
}

int weft_run(weft_model* model, const weft_array* inputs, const weft_array* outputs) {
  return guarded(__func__, 1, [&] {
    weft::c::check_arrays(given(model, "the model"), inputs, outputs);
    model->with_call(
        inputs, [&](const weft::c::Prepared& prepared) { weft::c::run(*model, prepared, inputs, outputs); });
    return 0;
  });
}

const char* weft_last_error() { return weft::c::last_error.data(); }

const char* weft_version() { return WEFT_VERSION; }
