#include "device_memory.h"

#include "base/check.h"

namespace fusewright::emulator {

uint64_t DeviceMemory::allocate(size_t bytes) {
  if (bytes == 0) fail("cannot allocate no bytes");
  if (bytes > kMaxBytes) throw std::bad_alloc();
  allocations_.emplace_back(bytes, kPoison);
  return kFirstAddress + (allocations_.size() - 1) * kSpacing;
}

void DeviceMemory::free(uint64_t address) {
  at(address, 1);
  if (address < kFirstAddress || address % kSpacing != 0) fail("{:#x} does not start an allocation", address);
  allocations_[number_of(address)] = std::vector<std::byte>();
}

void* DeviceMemory::allocate_mapped(size_t bytes) {
  std::vector<std::byte> memory(bytes, kPoison);
  void* address = memory.data();
  mapped_[reinterpret_cast<uint64_t>(address)] = std::move(memory);
  return address;
}

void DeviceMemory::free_mapped(void* address) {
  if (mapped_.erase(reinterpret_cast<uint64_t>(address)) == 0) fail("{} does not start an allocation", address);
}

std::byte* DeviceMemory::mapped(uint64_t address, size_t bytes) {
  const auto found = mapped_.lower_bound(address);
  if (found == mapped_.end() || address - found->first + bytes > found->second.size()) report(address, bytes);
  return found->second.data() + (address - found->first);
}

void DeviceMemory::report(uint64_t address, size_t bytes) const {
  // An address just before an allocation belongs with that one.
  const uint64_t number = number_of(address + kMaxBytes);
  if (number >= allocations_.size()) fail("{:#x} is not an address in device memory", address);
  if (allocations_[number].empty()) fail("{:#x} is in memory that was freed", address);
  const auto offset = static_cast<int64_t>(address - kFirstAddress - number * kSpacing);
  fail("{} bytes at offset {} are outside an allocation of {}", bytes, offset, allocations_[number].size());
}

}  // namespace fusewright::emulator
