#include "engines/native/gpu/runtime/code_store.h"

#include <bit>

#include "base/check.h"
#include "base/polled_tasks.h"
#include "engines/native/gpu/codegen/ptx.h"

namespace fusewright::native::gpu {
namespace {

/// About what the driver takes to compile one.
constexpr double kSecondsPerKernel = 0.2;

}  // namespace

std::string assemble(std::string ptx) {
  const cuda::Driver& driver = cuda::driver();
  std::array<char, 2048> log{};
  std::array options{cuda::kErrorLogBuffer, cuda::kErrorLogBytes};
  std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size())};
  cuda::Handle link = nullptr;
  driver.create_link(options.size(), options.data(), values.data(), &link);
  const std::unique_ptr<void, int (*)(void*)> owner(link, driver.destroy_link.unchecked);
  void* binary = nullptr;
  size_t bytes = 0;
  in_context([&] { return fmt::format("cannot compile a kernel: {}", log.data()); },
             [&] {
               driver.add_to_link(link, cuda::kPtxInput, ptx.data(), ptx.size() + 1, KernelSource::kName, 0, nullptr,
                                  nullptr);
               driver.complete_link(link, &binary, &bytes);
             });
  return {static_cast<const char*>(binary), bytes};
}

void Module::load(Device device, const Machine& machine) {
  const cuda::Driver& driver = cuda::driver();
  cuda::Handle module = nullptr;
  driver.load_module(&module, binary.c_str());
  loaded = cuda::own(device, module, [](cuda::Handle done) { cuda::driver().unload_module.unchecked(done); });
  driver.find_function(&function, module, KernelSource::kName);
  driver.set_function_attribute(function, cuda::kMostDynamicSharedBytes,
                                static_cast<int>(kReservedSharedBytes + machine.shared_bytes(1)));
}

std::string generate_ptx(const ScheduledLaunch& launch, const Machine& machine) {
  return KernelSource(machine, launch.resident_blocks(), [&] { launch.emit(); }).to_ptx();
}

std::vector<LaunchCode> CodeStore::load(std::span<const ScheduledLaunch* const> launches,
                                        const std::function<void()>& poll) {
  std::vector<LaunchCode> codes(launches.size());
  std::map<cache::Digest, std::shared_ptr<Module>> added;  // They join the store only if all are loaded.
  std::vector<cache::Digest> compiled;
  std::mutex mutex;
  const auto load_one = [&](size_t index) {
    KernelSource source(machine_, launches[index]->resident_blocks(),
                        [&] { codes[index].signature = launches[index]->emit(); });
    cache::Digest digest = source.digest();
    std::shared_ptr<Module> module;
    {
      const std::scoped_lock lock(mutex);
      std::shared_ptr<Module>& known = (modules_.contains(digest) ? modules_ : added)[digest];
      if (!known) known = module = std::make_shared<Module>();
      codes[index].module = known;
      if (!module) return;
      if (const std::optional<cache::Bytes> stored = cache_.find(digest)) {
        module->binary.assign(reinterpret_cast<const char*>(stored->data()), stored->size());
      } else {
        compiled.push_back(digest);
      }
    }
    if (module->binary.empty()) module->binary = assemble(source.to_ptx());
    module->load(device_, machine_);
  };

  run_polled_tasks(launches.size(), threads_, poll, [&](size_t index, int /*member*/) {
    const cuda::ContextScope scope(device_);
    load_one(index);
  });
  modules_.merge(added);
  cache_.save_during([&] {
    for (const cache::Digest digest : compiled)
      cache_.add(digest, std::as_bytes(std::span(modules_.at(digest)->binary)), kSecondsPerKernel);
  });
  return codes;
}

}  // namespace fusewright::native::gpu
