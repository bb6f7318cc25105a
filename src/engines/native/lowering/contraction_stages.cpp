#include "engines/native/lowering/contraction_stages.h"

#include <algorithm>

#include "base/knob.h"
#include "base/thread_pool.h"
#include "engines/native/kernels/winograd.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

/// A shorter run of adjacent elements would leave the vectors that scale it mostly empty.
constexpr int64_t kRunWorthScaling = 16;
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

/// Whether the contraction's operands can be put in a `ScaledFormat`.
bool can_scale(const StageBuilder& builder, const Contraction& contraction, const RightOperand& b) {
  return constant_weights(builder, b) != nullptr && contraction.rows_per_batch == count_of(contraction.a.layout) &&
         !contraction.depth.empty() && contraction.depth.back().stride == 1 &&
         contraction.depth.back().extent.hint() >= kRunWorthScaling;
}

Products choose_products(StageBuilder& builder, const Contraction& contraction, const RightOperand& b) {
  if (!can_scale(builder, contraction, b)) return {};
  Compilation& compilation = builder.compilation;
  const std::string layer = builder.origin_label();
  Products products{compilation.precisions.of(layer)};
  if (std::ranges::count(lower_precisions(compilation.code.target()), products.precision) == 0) products = {};
  builder.graph.layers[layer] = products.precision;
  products.paired = compilation.code.target().has_spare_adders &&
                    (products.precision == Precision::Float32 || (products.precision == Precision::Int16 && knob("P16", 1))) &&
                    contraction.columns.hint() >= kColumnsWorthPairing &&
                    contraction.depth.back().extent.hint() >= kPairedChunk * products.elements_per_word() &&
                    compilation.trace.allow_rewrite("pair-products", layer);
  return products;
}

/// False if the format refuses the weights. Then float32 weights are left plainly packed in `contraction.b`.
bool scale_operands(StageBuilder& builder, Contraction& contraction, const RightOperand& b, Products products) {
  const int64_t run_length = contraction.depth.back().extent.hint();
  const ScaledFormat format(products, contraction.groups.extent.hint(), count_of(contraction.depth).hint() / run_length,
                            run_length, contraction.panels.padded(contraction.columns).hint(), contraction.panels);
  const Constant& weights = *constant_weights(builder, b);
  const auto fill = [&](std::byte* to) {
    const bool in_place = products.precision == Precision::Float32;
    const Tensor spare(DType::Float32, {in_place ? 0 : packed_elements(b).hint()});
    auto* const plain = static_cast<float*>(in_place ? to : spare.data());
    pack_now(b, weights, builder.compilation.threads, plain);
    weights.release_pages();
    scale_weights(format, plain, reinterpret_cast<float*>(to), builder.compilation.threads);
  };
  contraction.b = builder.derived_constant(weights, fmt::format("{}{} {}", products.describe(), run_length, describe(b)),
                                           DType::Float32, format.weight_words(), fill);
  if (reinterpret_cast<const float*>(builder.graph.buffers[contraction.b].data)[format.verdict()] == 0) return false;

  const Strided scaled = builder.temporary(DType::Float32, {contraction.rows_per_batch, format.matrices * format.row_words}, {0, 1});
  builder.add(make_row_scaling_kernel(
      {contraction.a, contraction.groups, contraction.depth, contraction.b, scaled.buffer, format},
      builder.graph.buffers, builder.compilation.code));
  contraction.a = scaled.access({0});
  contraction.groups.stride = format.row_words;
  contraction.depth = dense_layout(format.panel_depth());
  contraction.scaled = format;
  return true;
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
  const Products products = choose_products(builder, contraction, b);
  contraction.panels = b.packing.panels = products.paired ? PanelShape{code.target().lanes, kPairedVectors}
                                                          : PanelShape::for_columns(code.target(), contraction.columns);
  if (!products.is_scaled()) {
    contraction.b = pack(builder, b);
  } else if (!scale_operands(builder, contraction, b, products) && products.precision != Precision::Float32) {
    contraction.b = pack(builder, b);
    builder.graph.layers[builder.origin_label()] = Precision::Float32;
  }
  builder.add_tiles(result, order, contraction.groups.extent * contraction.columns,
                    {contraction.a.buffer, contraction.b},
                    [contraction, &code](const LoopNest& epilogue, std::span<const Buffer> buffers) {
                      return make_contraction_kernel(contraction, epilogue, buffers, code);
                    });
}

}  // namespace fusewright::native
