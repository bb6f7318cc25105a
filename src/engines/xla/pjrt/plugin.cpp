#include "engines/xla/pjrt/plugin.h"

#include <dlfcn.h>

#include "base/check.h"
#include "base/fork.h"

namespace fusewright::pjrt {
namespace {

const Table* open_table(const std::filesystem::path& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load XLA's plug-in: {}", dlerror());
  const auto table_of = reinterpret_cast<const Table* (*)()>(dlsym(library, "GetPjrtApi"));
  if (table_of == nullptr) fail("'{}' is not a PJRT plug-in: it has no GetPjrtApi", path.string());
  const Table* const table = table_of();
  if (table->major_version != kMajorVersion || table->minor_version < kLeastMinorVersion) {
    fail("'{}' has version {}.{} of the PJRT API, but {}.{} or a later {}.x is needed", path.string(),
         table->major_version, table->minor_version, kMajorVersion, kLeastMinorVersion, kMajorVersion);
  }
  return table;
}

template <class Result>
auto function_at(const Table* table, Entry entry) {
  return reinterpret_cast<Result (*const*)(void*)>(table + 1)[static_cast<int>(entry)];
}

}  // namespace

void Release::operator()(Handle handle) const {
  if (plugin->forks_ != fork_count()) return;
  Subject arguments{{sizeof(Subject)}, handle};
  plugin->discard(plugin->invoke(destroy, &arguments));
}

Plugin::Plugin(const std::filesystem::path& path) : table_(open_table(path)), forks_(fork_count()) {
  std::error_code ignored;  // The loader may have found a bare name on its own path.
  identity_ = fmt::format("{} {} {}", path.string(), file_size(path, ignored), table_->minor_version);
  Record arguments{sizeof(Record)};
  check(invoke(Entry::Initialize, &arguments));
}

void Plugin::require_same_process() const {
  if (forks_ != fork_count()) fail("XLA cannot be used in a process that was forked after its first use");
}

std::string Plugin::describe(Entry entry, Handle subject) const {
  const Description description = call(entry, Description{.subject = subject});
  return {description.text, description.length};
}

Owned Plugin::own(Handle handle, Entry destroy) const { return {handle, {this, destroy}}; }

void Plugin::check(Handle error) const {
  if (error == nullptr) return;
  Description message{{sizeof(Description)}, error};
  invoke_on_error(Entry::ErrorMessage, &message);
  const std::string text(message.text, message.length);
  discard(error);
  fail("XLA: {}", text);
}

const Extension* Plugin::extension(int kind) const {
  const Extension* next = table_->record.extensions;
  while (next != nullptr && next->kind != kind) next = next->next;
  return next;
}

Handle Plugin::invoke(Entry entry, void* arguments) const { return function_at<Handle>(table_, entry)(arguments); }

void Plugin::invoke_on_error(Entry entry, void* arguments) const { function_at<void>(table_, entry)(arguments); }

void Plugin::discard(Handle error) const {
  if (error == nullptr) return;
  Subject arguments{{sizeof(Subject)}, error};
  invoke_on_error(Entry::DestroyError, &arguments);
}

}  // namespace fusewright::pjrt
