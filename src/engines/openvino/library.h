#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

/// What we use of OpenVINO's C API. It is loaded on first use, so that building needs no OpenVINO.
namespace fusewright::openvino {

struct Core;
struct Model;
struct CompiledModel;
struct Request;
struct Port;
struct Buffer;

struct Extents {
  int64_t rank;
  const int64_t* sizes;
};
struct Version {
  const char* build;
  const char* description;
};

/// Calls `F(our name, the library's symbol, result type, parameter types...)` for each function.
#define FUSEWRIGHT_OPENVINO_FUNCTIONS(F)                                                                              \
  F(last_error, ov_get_last_err_msg, const char*, void)                                                               \
  F(free_text, ov_free, void, const char*)                                                                            \
  F(version, ov_get_openvino_version, int, Version*)                                                                  \
  F(free_version, ov_version_free, void, Version*)                                                                    \
  F(create_core, ov_core_create, int, Core**)                                                                         \
  F(free_core, ov_core_free, void, Core*)                                                                             \
  F(set_property, ov_core_set_property, int, const Core*, const char*, ...)                                           \
  F(property, ov_core_get_property, int, const Core*, const char*, const char*, char**)                               \
  F(read_model, ov_core_read_model_from_memory_buffer, int, const Core*, const char*, size_t, const Buffer*, Model**) \
  F(free_model, ov_model_free, void, Model*)                                                                          \
  F(compile, ov_core_compile_model, int, const Core*, const Model*, const char*, size_t, CompiledModel**, ...)        \
  F(import_model, ov_core_import_model, int, const Core*, const char*, size_t, const char*, CompiledModel**)          \
  F(export_model, ov_compiled_model_export_model, int, const CompiledModel*, const char*)                             \
  F(free_compiled, ov_compiled_model_free, void, CompiledModel*)                                                      \
  F(input, ov_compiled_model_input_by_index, int, const CompiledModel*, size_t, Port**)                               \
  F(output, ov_compiled_model_output_by_index, int, const CompiledModel*, size_t, Port**)                             \
  F(element_type, ov_port_get_element_type, int, const Port*, int*)                                                   \
  F(port_name, ov_port_get_any_name, int, const Port*, char**)                                                        \
  F(free_port, ov_output_const_port_free, void, Port*)                                                                \
  F(create_request, ov_compiled_model_create_infer_request, int, const CompiledModel*, Request**)                     \
  F(free_request, ov_infer_request_free, void, Request*)                                                              \
  F(attach, ov_infer_request_set_tensor_by_const_port, int, Request*, const Port*, const Buffer*)                     \
  F(infer, ov_infer_request_infer, int, Request*)                                                                     \
  F(wrap, ov_tensor_create_from_host_ptr, int, int, Extents, void*, Buffer**)                                         \
  F(byte_size, ov_tensor_get_byte_size, int, const Buffer*, size_t*)                                                  \
  F(free_buffer, ov_tensor_free, void, Buffer*)

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

struct Library {
  /// Of the file at `path`, or else of the Python package's, or else of the system's. It is never unloaded. Throws
  /// `Error` if there is none.
  explicit Library(const std::string& path);

  /// Throws `Declined`, with the library's own words, unless the status is success.
  void check(int status) const;

  /// What `create(Object**)` makes.
  template <class Object, class Create>
  Owned<Object> make(void (*release)(Object*), const Create& create) const {
    Object* object = nullptr;
    check(create(&object));
    return {object, release};
  }

  /// What `get(char**)` gives.
  template <class Get>
  std::string text(const Get& get) const {
    char* given = nullptr;
    check(get(&given));
    return Owned<const char>(given, free_text).get();
  }

#define FUSEWRIGHT_MEMBER(name, symbol, Result, ...) Result (*name)(__VA_ARGS__);
  FUSEWRIGHT_OPENVINO_FUNCTIONS(FUSEWRIGHT_MEMBER)
#undef FUSEWRIGHT_MEMBER
};

}  // namespace fusewright::openvino
