// oneDNN's functions. Every handle is an untyped pointer, and in version 2 so is every description.
#pragma once

#include <cstdint>
#include <optional>

#include "core/library.hpp"

namespace weft::cpu::onednn {

template <class... Args>
using Function = dynamic::Function<Args...>;
using In = const void*;

struct Api : dynamic::Functions {
  explicit Api(const std::string& file);

  struct Version {
    int major, minor, patch;
    const char* hash;
    unsigned cpu_runtime, gpu_runtime;
  };
  struct Passed {
    int argument;
    void* memory;
  };

  /// A function that only one version has, or that returns something other than a status.
  template <class Signature>
  Signature* find(const char* name) const {
    return library().has(name) ? reinterpret_cast<Signature*>(library().symbol(name)) : nullptr;
  }

  Version version = *reinterpret_cast<const Version* (*)()>(library().symbol("dnnl_version"))();

  Function<void**, int, size_t> create_engine = bind("dnnl_engine_create");
  Function<void**> create_attributes = bind("dnnl_primitive_attr_create");
  Function<void*, int> set_scratchpad_mode = bind("dnnl_primitive_attr_set_scratchpad_mode");
  Function<void**, In, In, In, In, In> describe_reorder = bind("dnnl_reorder_primitive_desc_create");
  Function<In, int, int, void*> query = bind("dnnl_primitive_desc_query");
  Function<void*> destroy_description = bind("dnnl_primitive_desc_destroy");
  Function<void**, In> create_primitive = bind("dnnl_primitive_create");
  Function<void*> destroy_primitive = bind("dnnl_primitive_destroy");
  Function<void**, In, In, In> create_memory = bind("dnnl_memory_create");
  Function<void*> destroy_memory = bind("dnnl_memory_destroy");
  Function<void**, In, unsigned> create_stream = bind("dnnl_stream_create");
  Function<void*> destroy_stream = bind("dnnl_stream_destroy");
  Function<In, In, int, const Passed*> execute = bind("dnnl_primitive_execute");
  In (*query_layout)(In, int, int) = find<In(In, int, int)>("dnnl_primitive_desc_query_md");
  size_t (*layout_bytes)(In) = find<size_t(In)>("dnnl_memory_desc_get_size");
  int (*layouts_equal)(In, In) = find<int(In, In)>("dnnl_memory_desc_equal");

  // Null in a sequential build.
  int (*thread_limit)() = find<int()>("omp_get_max_threads");
  void (*set_thread_limit)(int) = find<void(int)>("omp_set_num_threads");

  void* engine = nullptr;
  void* attributes = nullptr;  // for every primitive: we supply the scratch memory
};

/// Null if there is no library that we can use. Raises DeviceError if WEFT_ONEDNN names such a file.
const Api* find_api();

/// While it lives, OpenMP starts no threads for this one. Other libraries then get their setting back.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread();

 private:
  int saved_ = 1;
};

}  // namespace weft::cpu::onednn
