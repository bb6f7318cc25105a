#pragma once

#include "fusewright/extension.h"

namespace fusewright {

/// OpenVINO's CPU plug-in. The option "library" is the path of libopenvino_c; any other is one of its properties.
std::unique_ptr<OnnxEngine> make_openvino_engine(const EngineContext& context);

}  // namespace fusewright
