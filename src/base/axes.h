#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

namespace fusewright {

/// The axis in [0, rank), or an `Error`.
int checked_axis(int64_t axis, int64_t rank);

/// Those in [first, end).
template <class Axis = int>
std::vector<Axis> axis_range(std::type_identity_t<Axis> first, std::type_identity_t<Axis> end) {
  std::vector<Axis> axes(std::max<Axis>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

inline std::vector<int> row_major(size_t rank) { return axis_range(0, static_cast<int>(rank)); }

template <class Item>
std::vector<Item> joined(std::vector<Item> front, const std::vector<Item>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace fusewright
