#include "device/device.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "base/check.h"
#include "base/fork.h"

namespace fusewright {
namespace {

thread_local cuda::Handle stream_of_thread = nullptr;

std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = -1;
  const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number);
  return end == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

cuda::Gpu open_gpu(int index) {
  const cuda::Driver& driver = cuda::driver();
  driver.initialise(0);
  int count = 0;
  driver.device_count(&count);
  if (index >= count) fail("there is no device cuda:{}: this process sees {} GPUs", index, count);
  int device = 0;
  driver.device(&device, index);
  const auto attribute = [&](int which) {
    int value = 0;
    driver.device_attribute(&value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  driver.device_name(name.data(), name.size(), device);
  cuda::Gpu gpu{name.data(), 10 * attribute(cuda::kCapabilityMajor) + attribute(cuda::kCapabilityMinor),
                attribute(cuda::kMultiprocessorCount)};
  driver.retain_context(&gpu.context, device);
  return gpu;
}

}  // namespace

DeviceChoice parse_device(std::string_view name) {
  if (name == "cpu") return {};
  const Device first{Device::Kind::Cuda};
  if (name == "cuda") return {first};
  if (const std::optional<int> index = number_after("cuda:", name)) return {{Device::Kind::Cuda, *index}};
  if (const std::optional<int> architecture = number_after("cuda:sm_", name)) return {first, architecture};
  fail("unknown device '{}': choose from cpu, cuda, cuda:N and cuda:sm_NN", name);
}

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index); }

CudaStreamScope::CudaStreamScope(void* stream) : outer_(std::exchange(stream_of_thread, stream)) {}
CudaStreamScope::~CudaStreamScope() { stream_of_thread = outer_; }

namespace cuda {

const Gpu& gpu(Device device) {
  struct Opened {
    ForkSafeMutex mutex;
    std::map<int, Gpu> gpus;
    int64_t forks = 0;
  };
  static auto* const kOpened = new Opened;  // Outlives the tensors that are released at exit.
  const std::scoped_lock lock(kOpened->mutex);
  if (kOpened->gpus.empty()) kOpened->forks = fork_count();
  if (kOpened->forks != fork_count()) fail("CUDA cannot be used in a process that was forked after its first use");
  const auto found = kOpened->gpus.find(device.index);
  return found != kOpened->gpus.end() ? found->second
                                      : kOpened->gpus.emplace(device.index, open_gpu(device.index)).first->second;
}

ContextScope::ContextScope(Device device) { driver().push_context(gpu(device).context); }

ContextScope::~ContextScope() {
  Handle context = nullptr;
  driver().pop_context.unchecked(&context);
}

Owner own(Device device, void* resource, void (*release)(void*)) {
  // Failures are ignored: at exit the driver may be gone, and a forked child has no share in it.
  return {resource, [release, context = gpu(device).context, forks = fork_count()](void* released) mutable {
            if (forks != fork_count() || driver().push_context.unchecked(context) != 0) return;
            release(released);
            driver().pop_context.unchecked(&context);
          }};
}

Handle current_stream() { return stream_of_thread; }

StreamId current_stream_id() {
  StreamId id = 0;
  driver().stream_id(current_stream(), &id);
  return id;
}

void synchronize(Device device) {
  const ContextScope scope(device);
  driver().synchronize(current_stream());
}

void order_streams(Device device, Handle stream, Handle waiting) {
  if (stream == waiting) return;
  const ContextScope scope(device);
  Handle event = nullptr;
  driver().create_event(&event, kEventWithoutTiming);
  const Owner owner = own(device, event, [](Handle done) { driver().destroy_event.unchecked(done); });
  driver().record_event(event, stream);
  driver().wait_for_event(waiting, event, 0);
}

}  // namespace cuda
}  // namespace fusewright
