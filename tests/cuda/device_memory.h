#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace fusewright::emulator {

/// What fresh memory holds: NaN in every float type.
constexpr std::byte kPoison{0xff};

/// Global memory. An address is an allocation's number and an offset, so host code that follows one crashes, and none
/// is ever valid again once it is freed.
class DeviceMemory {
 public:
  /// Below this lie the windows of shared and local memory.
  static constexpr uint64_t kFirstAddress = uint64_t{1} << 60;
  static constexpr size_t kMaxBytes = size_t{1} << 34;

  uint64_t allocate(size_t bytes);
  /// Throws `Error` unless `address` starts a live allocation.
  void free(uint64_t address);

  /// Host memory that kernels can reach too, at the same address.
  void* allocate_mapped(size_t bytes);
  void free_mapped(void* address);

  /// Throws `Error` unless all the bytes lie in one live allocation.
  std::byte* at(uint64_t address, size_t bytes) {
    const uint64_t number = number_of(address);
    const uint64_t end = address % kSpacing + bytes;
    if (number >= allocations_.size() || end > allocations_[number].size()) return mapped(address, bytes);
    return allocations_[number].data() + address % kSpacing;
  }

 private:
  static constexpr uint64_t kSpacing = 2 * kMaxBytes;

  static uint64_t number_of(uint64_t address) { return (address - kFirstAddress) / kSpacing; }
  std::byte* mapped(uint64_t address, size_t bytes);
  [[noreturn]] void report(uint64_t address, size_t bytes) const;

  std::vector<std::vector<std::byte>> allocations_;
  std::map<uint64_t, std::vector<std::byte>, std::greater<>> mapped_;
};

}  // namespace fusewright::emulator
