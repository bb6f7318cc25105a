#include "flow/symbols.h"

#include <algorithm>
#include <cstring>

#include "fusewright/device.h"
#include "primitives/elements.h"

namespace fusewright::flow {

int64_t element_number(const Tensor& tensor, size_t index) {
  if (!tensor.device().is_cpu()) {
    return element_number(
        copy_to({},
                {tensor.type(), {}, prim::element_address(tensor, static_cast<int64_t>(index)), {}, tensor.device()}),
        0);
  }
  if (tensor.type() == DType::Int32) return tensor.as<int32_t>()[index];
  int64_t bits = 0;
  std::memcpy(&bits, prim::element_address(tensor, static_cast<int64_t>(index)),
              std::min(sizeof bits, size_of(tensor.type())));
  return bits;
}

bool SizeHistory::has_varied(const Place& place, int64_t value) {
  std::optional<int64_t>& only = only_values_.try_emplace(place, value).first->second;
  if (only != value) only.reset();
  return !only;
}

void SizeClasses::begin_pass(SizeContext& sizes) {
  sizes_ = &sizes;
  symbols_.clear();
  for (auto& [place, member] : members_) member.symbol.reset();
}

Dim SizeClasses::dim(const Place& place, int64_t value, const Start& start) {
  const auto [entry, is_new] =
      members_.try_emplace(place, Member{nullptr, start.is_static, start.label, members_.size()});
  if (Member& member = entry->second; is_new && !start.is_static && !start.name.empty()) {
    std::map<int64_t, Member*>& namesakes = by_name_[start.name];
    if (namesakes.empty()) member.label = start.name;
    if (const auto [first, is_first] = namesakes.try_emplace(value, &member); !is_first) member.parent = first->second;
  }
  Member& head = leader(place);
  if (head.is_static) return value;
  if (!head.symbol) {
    head.symbol = sizes_->symbol(head.label, value);
    symbols_.push_back(place);
  }
  return *head.symbol;
}

bool SizeClasses::learn_equalities() {
  const std::vector<SizeContext::Equality> equalities = sizes_->equalities();
  for (const auto& [symbol, constant, other] : equalities) {
    Member* older = &leader(symbols_[symbol]);
    if (constant) {
      older->is_static = true;
      continue;
    }
    Member* younger = &leader(symbols_[other]);
    if (younger->age < older->age) std::swap(older, younger);
    older->is_static |= younger->is_static;
    if (younger != older) younger->parent = older;
  }
  return !equalities.empty();
}

SizeClasses::Member& SizeClasses::leader(const Place& place) {
  Member* member = &members_.at(place);
  while (member->parent != nullptr) member = member->parent;
  return *member;
}

}  // namespace fusewright::flow
