#include "engines/native/lowering/weight_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "base/numbers.h"
#include "cache/model_cache.h"

namespace fusewright::native {
namespace {

/// Larger weights lie one after another, in the order of their use, on the huge pages of slabs, and are cached.
constexpr int64_t kSmallBytes = 16 << 10;
constexpr int64_t kSlabBytes = 64 << 20;
/// Releasing pages interrupts every core, so it waits until this much has been read.
constexpr size_t kMostResidentBytes = 16 << 20;
/// A stage keeps this many variants.
constexpr int64_t kLastingCompilations = 64;
/// About how fast weights are packed.
constexpr double kBytesPerSecond = 1e9;

}  // namespace

const std::byte* WeightStore::derive(const Constant& source, const std::string& form, int64_t bytes,
                                     const std::function<void(std::byte*)>& fill) {
  const std::string recipe = fmt::format("{} {} {}", name_of(source.tensor.type()), bytes, form);
  const auto by_content = [&] { return fmt::format("{} {}", cache::digest_of(source, threads_).hex(), recipe); };
  // A folded constant is made anew for each variant, so only its content identifies it.
  const std::string key =
      source.in_graph ? fmt::format("{}+{} {}", source.tensor.data(), source.tensor.bytes(), recipe) : by_content();
  if (const auto known = by_key_.find(key); known != by_key_.end()) return known->second;
  if (!source.in_graph && compilations_ > kLastingCompilations && !cache_.has(cache::digest_of(key))) {
    auto* const block = static_cast<std::byte*>(passing_.emplace_back(DType::UInt8, Shape{bytes}).data());
    fill(block);
    return block;
  }
  const std::byte* entry = nullptr;

  std::optional<cache::Digest> digest;
  if (bytes > kSmallBytes && cache_.is_on()) digest = cache::digest_of(source.in_graph ? by_content() : key);
  if (const std::optional<cache::Bytes> stored = digest ? cache_.find(*digest) : std::nullopt) {
    entry = stored->data();
  } else {
    std::byte* const block = allocate_block(bytes);
    fill(block);
    // What was hashed must be what was packed, or the cache would keep the mistake.
    if (digest && source.file != nullptr) source.file->require_unchanged();
    if (digest) cache_.add(*digest, {block, static_cast<size_t>(bytes)}, static_cast<double>(bytes) / kBytesPerSecond);
    entry = block;
  }
  note_resident(source);
  return by_key_[key] = entry;
}

void WeightStore::begin_compilation() {
  ++compilations_;
  passing_.clear();
}

bool WeightStore::is_passing(const std::byte* elements) const {
  return std::ranges::any_of(passing_, [&](const Tensor& block) {
    return reinterpret_cast<uintptr_t>(elements) - reinterpret_cast<uintptr_t>(block.data()) < block.bytes();
  });
}

void WeightStore::note_resident(const Constant& source) {
  if (source.file == nullptr) return;
  resident_files_.insert(source.file);
  const auto start = reinterpret_cast<uintptr_t>(source.tensor.data());
  for (size_t page = start / kHugePage; page <= (start + source.tensor.bytes()) / kHugePage; ++page) {
    resident_pages_.insert(page);
  }
  if (resident_pages_.size() * kHugePage > kMostResidentBytes) release_sources();
}

void WeightStore::release_sources() {
  for (const MappedFile* const file : resident_files_) file->release_pages(file->bytes().data(), file->bytes().size());
  resident_files_.clear();
  resident_pages_.clear();
}

const std::byte* WeightStore::copy(const Constant& source) {
  const size_t bytes = source.tensor.bytes();
  return derive(source, "copy", static_cast<int64_t>(bytes), [&](std::byte* to) {
    // Piece by piece, so that a large table is never resident twice.
    for (size_t done = 0; done < bytes; done += kMostResidentBytes) {
      if (done > 0) source.release_pages();
      std::memcpy(to + done, static_cast<const std::byte*>(source.tensor.data()) + done,
                  std::min(kMostResidentBytes, bytes - done));
    }
  });
}

std::byte* WeightStore::allocate_block(int64_t bytes) {
  bytes = round_up(bytes, kCacheLine);
  if (bytes <= kSmallBytes || bytes >= kSlabBytes) return memory_.emplace_back(allocate(bytes)).get();
  if (std::ssize(room_) < bytes) room_ = {memory_.emplace_back(allocate(kSlabBytes)).get(), kSlabBytes};
  return std::exchange(room_, room_.subspan(bytes)).data();
}

}  // namespace fusewright::native
