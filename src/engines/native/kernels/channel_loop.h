#pragma once

#include "engines/native/codegen/ir.h"

namespace fusewright::native {

/// Emits `body(first channel, mask)` for each vector of the channels; only a last, partial one has a mask.
inline void for_each_channel_vector(int64_t channels, const std::function<void(ir::Value, ir::Value)>& body) {
  const int lanes = ir::target().lanes;
  const int64_t whole = channels / lanes * lanes;
  ir::for_loop(0, whole, lanes, [&](ir::Value channel) { body(channel, {}); });
  if (whole < channels) body(whole, ir::lane_numbers(DType::Int32, lanes) < channels - whole);
}

}  // namespace fusewright::native
