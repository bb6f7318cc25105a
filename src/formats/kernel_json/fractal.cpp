#include "formats/kernel_json/fractal.h"

#include "base/numbers.h"

namespace fusewright::kernel_json {

Value to_fractal(const Value& x) {
  const Value matrices = x.rank() == 1 ? reshape_end(x, 1, {1, x.size(0)}) : x;
  Shape tiled;
  for (const int64_t size : {matrices.size(-2), matrices.size(-1)})
    tiled.insert(tiled.end(), {ceil_div(size, kTile), size == 1 ? 1 : kTile});
  const Value padded = resize(matrices, with_end(matrices, 2, {tiled[0] * tiled[1], tiled[2] * tiled[3]}));
  return transpose_end(reshape_end(padded, 2, tiled), {2, 0, 1, 3});
}

Value from_fractal(const Value& x) {
  return reshape_end(transpose_end(x, {1, 2, 0, 3}), 4, {x.size(-3) * x.size(-2), x.size(-4) * x.size(-1)});
}

}  // namespace fusewright::kernel_json
