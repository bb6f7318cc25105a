#pragma once

#include "engines/native/native_engine.h"

namespace fusewright::native::gpu {

/// The rate of float32 products on the tensor cores, and of a copy, counting the bytes read and written.
MachineLimits measure_gpu_limits(Device device);

}  // namespace fusewright::native::gpu
