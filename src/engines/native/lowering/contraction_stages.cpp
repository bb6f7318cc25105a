#include "engines/native/lowering/contraction_stages.h"

#include "base/knob.h"
#include "base/thread_pool.h"
#include "engines/native/kernels/winograd.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

/// With fewer columns than this, scaling a row costs what pairing its products saves.
const int64_t kColumnsWorthPairing = knob("PN", 64);
/// A paired step holds three depths of B in registers, which leaves room for two vectors of sums a row.
constexpr int kPairedVectors = 2;

std::string describe(const RightOperand& b) {
  const auto& [matrices, depth, columns, panels] = b.packing;
  return fmt::format("panels {}x{} F{} {} {} {}:{}", panels.lanes, panels.vectors, b.winograd_tile,
                     describe_walk(matrices), describe_walk({0, 0, depth}), columns.extent, columns.stride);
}

Dim packed_elements(const RightOperand& b) {
  const int64_t side = b.winograd_tile + 2;
  return b.winograd_tile == 0 ? b.packing.packed_elements() : b.packing.packed_elements().hint() / 9 * side * side;
}

const Constant* constant_weights(const StageBuilder& builder, const RightOperand& b) {
  return b.packing.packed_elements().is_static() ? builder.static_constant(b.source) : nullptr;
}

void pack_now(const RightOperand& b, const Constant& weights, int threads, float* packed) {
  const Packer packer(b.packing, {});
  const auto* const source = static_cast<const std::byte*>(weights.tensor.data());
  Team(threads).parallel_for(packer.matrices() * packer.panels(), [&](int64_t task, int) {
    const auto [matrix, panel] = std::div(task, packer.panels());
    if (b.winograd_tile == 0) {
      packer.pack(source, matrix, panel, packed + packer.offset(matrix, panel));
    } else {
      pack_winograd_weights(b.winograd_tile, packer, source, panel, packed);
    }
  });
}

bool is_worth_pairing(const StageBuilder& builder, const Contraction& contraction, const RightOperand& b) {
  return builder.compilation.code.target().has_spare_adders && constant_weights(builder, b) != nullptr &&
         contraction.rows_per_batch == count_of(contraction.a.layout) &&
         contraction.columns.hint() >= kColumnsWorthPairing && !contraction.depth.empty() &&
         contraction.depth.back().stride == 1 && contraction.depth.back().extent.hint() >= kPairedChunk;
}

/// Weights that cannot be paired are left plainly packed.
void pack_for_pairing(StageBuilder& builder, Contraction& contraction, const RightOperand& b) {
  const int64_t run_length = contraction.depth.back().extent.hint();
  const PairedFormat format(contraction.groups.extent.hint(), count_of(contraction.depth).hint() / run_length,
                            run_length, contraction.panels.padded(contraction.columns).hint(), contraction.panels);
  const Constant& weights = *constant_weights(builder, b);
  contraction.b =
      builder.derived_constant(weights, fmt::format("paired {} {}", run_length, describe(b)), DType::Float32,
                               format.weight_elements(), [&](std::byte* to) {
                                 pack_now(b, weights, builder.compilation.threads, reinterpret_cast<float*>(to));
                                 pair_weights(format, reinterpret_cast<float*>(to), builder.compilation.threads);
                               });
  if (reinterpret_cast<const float*>(builder.graph.buffers[contraction.b].data)[format.verdict()] == 0) return;

  const Strided scaled =
      builder.temporary(DType::Float32, {contraction.rows_per_batch, format.matrices * format.row_elements}, {0, 1});
  builder.add(make_row_scaling_kernel(
      {contraction.a, contraction.groups, contraction.depth, contraction.b, scaled.buffer, format},
      builder.graph.buffers, builder.compilation.code));
  contraction.a = scaled.access({0});
  contraction.groups.stride = format.row_elements;
  contraction.depth = dense_layout(format.depth);
  contraction.paired = format;
}

}  // namespace

BufferId pack(StageBuilder& builder, const RightOperand& b) {
  if (const Constant* const weights = constant_weights(builder, b)) {
    return builder.derived_constant(
        *weights, describe(b), DType::Float32, packed_elements(b).hint(),
        [&](std::byte* to) { pack_now(b, *weights, builder.compilation.threads, reinterpret_cast<float*>(to)); });
  }
  const BufferId packed = builder.add_buffer({Buffer::Kind::Temporary, DType::Float32, packed_elements(b)});
  builder.add(make_packing_kernel(b.packing, packed));
  return packed;
}

void add_contraction(StageBuilder& builder, Contraction contraction, RightOperand b, const Strided& result,
                     const AxisOrder& order) {
  CodeLibrary& code = builder.compilation.code;
  const bool pair = is_worth_pairing(builder, contraction, b) &&
                    builder.compilation.trace.allow_rewrite("pair-products", builder.origin_label());
  contraction.panels = b.packing.panels = pair ? PanelShape{code.target().lanes, kPairedVectors}
                                               : PanelShape::for_columns(code.target(), contraction.columns);
  if (pair) {
    pack_for_pairing(builder, contraction, b);
  } else {
    contraction.b = pack(builder, b);
  }
  builder.add_tiles(result, order, contraction.groups.extent * contraction.columns,
                    {contraction.a.buffer, contraction.b},
                    [contraction, &code](const LoopNest& epilogue, std::span<const Buffer> buffers) {
                      return make_contraction_kernel(contraction, epilogue, buffers, code);
                    });
}

}  // namespace fusewright::native
