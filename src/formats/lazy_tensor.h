#pragma once

#include <functional>
#include <string>

#include "fusewright/tensor.h"

namespace fusewright {

/// A tensor in a file, which holds no memory and no descriptor until it is loaded.
struct LazyTensor {
  std::string name;
  std::function<Tensor()> load;  ///< Throws `Error`, naming the file.
};

}  // namespace fusewright
