#pragma once

#include "engines/layer_precisions.h"
#include "engines/native/loops/layout.h"

namespace fusewright::native {

/// Shows dense float32 rows to an observer, on one thread. `token` is a buffer that it stands as the writer of.
std::unique_ptr<runtime::Kernel> make_observation_kernel(std::shared_ptr<InputObserver> observer, std::string layer,
                                                         const Access& rows, int64_t channels, BufferId token);

}  // namespace fusewright::native
