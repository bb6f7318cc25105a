#include "engines/native/lowering/contraction_stages.h"

#include <algorithm>
#include <numeric>

#include "base/thread_pool.h"
#include "cache/digest.h"

#include "engines/native/kernels/register_tile.h"
#include "engines/native/kernels/winograd_matrices.h"
#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/grouped_operand.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

/// With fewer columns than this, scaling a row costs what pairing its products saves.
constexpr int64_t kColumnsWorthPairing = 64;
/// A tile of this many rows or fewer waits on loads, to which pairing and prefetching only add.
constexpr int64_t kLoadBoundRows = 3;
/// A paired step holds three depths of B in registers, and a grouped one its codes and scales. That leaves room for two
/// vectors of sums a row.
constexpr int kNarrowVectors = 2;

std::string describe(const RightOperand& b) {
  const Packing& packing = b.packing;
  return fmt::format("panels {}x{} F{} {} {} {}:{} {}", packing.panels.lanes, packing.panels.vectors, b.winograd_tile,
                     describe_walk(packing.matrices), describe_walk({0, 0, packing.depth}), packing.columns.extent,
                     packing.columns.stride, packing.run);
}

Dim packed_words(const RightOperand& b) {
  if (b.filters)
    return b.filters->tiles() * b.packing.panels.padded(b.filters->image.channels) * b.filters->positions();
  const int64_t side = b.winograd_tile + 2;
  return b.winograd_tile == 0 ? b.packing.packed_words() : b.packing.packed_words().hint() / 9 * side * side;
}

const Constant* constant_weights(const StageBuilder& builder, const RightOperand& b) {
  return !b.filters && b.packing.packed_words().is_static() ? builder.static_constant(b.source) : nullptr;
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

Products asked_products(StageBuilder& builder) {
  const std::string layer = builder.origin_label();
  Precision precision = builder.compilation.precisions.of(layer);
  if (!has_precision(cpu_of(builder).code.target(), precision)) precision = Precision::Float32;
  // A layer with a calibrated range does not come here.
  if (precision == Precision::Int8Static) precision = Precision::Int8;
  builder.graph.layers[layer] = precision;
  if (precision == Precision::Int16Fine) return {.precision = Precision::Int16, .has_short_blocks = true};
  return {precision};
}

Products choose_products(StageBuilder& builder, const Contraction& contraction, const RightOperand& b) {
  if (b.coded == nullptr && !can_scale(builder, contraction, b)) return {};
  Products products = b.coded != nullptr ? grouped_products(builder, *b.coded) : asked_products(builder);
  const bool can_pair =
      products.precision == Precision::Int16 || (products.precision == Precision::Float32 && !products.is_grouped());
  products.paired = can_pair && cpu_of(builder).code.target().has_spare_adders && !contraction.rereads_weights &&
                    contraction.columns.hint() >= kColumnsWorthPairing &&
                    contraction.depth.back().extent.hint() >= kPairedChunk * products.elements_per_word() &&
                    builder.compilation.trace.allow_rewrite("pair-products", builder.origin_label());
  return products;
}

/// What each of the format's matrices makes of an input that is one everywhere.
std::vector<float> responses_to_constant(int winograd_tile) {
  if (winograd_tile == 0) return {1};
  const WinogradMatrices::Matrix transform = WinogradMatrices(winograd_tile).input;
  const auto total = [](const std::vector<double>& row) { return std::reduce(row.begin(), row.end()); };
  std::vector<float> responses;
  for (const std::vector<double>& down : transform) {
    for (const std::vector<double>& across : transform)
      responses.push_back(static_cast<float>(total(down) * total(across)));
  }
  return responses;
}

DepthStatistics statistics_by_depth(const InputStatistics* input, const RightOperand& b) {
  DepthStatistics statistics;
  if (input == nullptr || std::ssize(input->mean) != span_of(b.channels).hint() + 1) return statistics;
  const BoundLayout channels(b.channels, {});
  for (const float response : responses_to_constant(b.winograd_tile)) {
    for (int64_t index = 0; index < channels.count(); ++index) {
      statistics.mean.push_back(response * input->mean.at(channels.offset(index)));
      statistics.deviation.push_back(input->deviation.at(channels.offset(index)));
    }
  }
  return statistics;
}

/// Float32 weights that the format refuses are left plainly packed.
BufferId scaled_weights(StageBuilder& builder, const RightOperand& b, const ScaledFormat& format, int64_t run_length) {
  const Constant& weights = *constant_weights(builder, b);
  const bool exact = format.products.precision == Precision::Float32;
  const DepthStatistics statistics =
      statistics_by_depth(exact ? nullptr : builder.compilation.precisions.statistics_of(builder.origin_label()), b);
  const auto fill = [&](std::byte* to) {
    const Tensor spare(DType::Float32, {exact ? 0 : packed_words(b).hint()});
    auto* const plain = static_cast<float*>(exact ? to : spare.data());
    pack_now(b, weights, builder.compilation.threads, plain);
    weights.release_pages();
    scale_weights(format, plain, statistics, reinterpret_cast<float*>(to), builder.compilation.threads);
  };
  const auto digest = [](const std::vector<float>& numbers) {
    return cache::digest_of(std::as_bytes(std::span(numbers)), 1).hex();
  };
  const std::string form = fmt::format("{}{} {} {} {}", format.products.describe(), run_length, describe(b),
                                       digest(statistics.mean), digest(statistics.deviation));
  return builder.derived_constant(weights, form, DType::Float32, format.weight_words(), fill);
}

/// False if the format refuses the weights.
bool scale_operands(StageBuilder& builder, Contraction& contraction, const RightOperand& b) {
  const int64_t run_length = contraction.depth.back().extent.hint();
  const ScaledFormat format(contraction.products, contraction.groups.extent.hint(),
                            count_of(contraction.depth).hint() / run_length, run_length,
                            contraction.panels.padded(contraction.columns).hint(), contraction.panels);
  if (b.coded != nullptr) {
    contraction.b = grouped_weights(builder, *b.coded, format);
  } else {
    contraction.b = scaled_weights(builder, b, format, run_length);
    if (reinterpret_cast<const float*>(builder.graph.buffers[contraction.b].data)[format.verdict()] == 0) return false;
  }

  const Strided scaled =
      builder.temporary(DType::Float32, {contraction.rows_per_batch, format.matrices * format.row_words}, {0, 1});
  builder.add(make_row_scaling_kernel(
      {contraction.a, contraction.groups, contraction.depth, contraction.b, scaled.buffer, format},
      builder.graph.buffers, cpu_of(builder).code));
  contraction.a = scaled.access({0});
  contraction.groups.stride = format.row_words;
  contraction.depth = dense_layout(format.panel_depth());
  contraction.scaled = format;
  return true;
}

/// Whether so few rows use each block of weights that vary that a packed copy of them all would not pay. Small
/// matrices, such as attention's, are left to chains, whose bands are thinner than that, unless A is turned in slabs.
bool is_packed_by_kernel(const StageBuilder& builder, const Contraction& contraction, const RightOperand& b) {
  constexpr int64_t kLeastElements = 64 << 10;
  const auto& [matrices, depth, columns, panels, element_bytes, run] = b.packing;
  if (b.filters || b.coded != nullptr || element_bytes != kWord || constant_weights(builder, b) != nullptr ||
      depth.size() != 1 || (depth[0].stride != 1 && columns.stride != 1)) {
    return false;
  }
  const Dim elements = depth[0].extent * columns.extent;
  const bool is_large = elements.is_static() && elements.hint() >= kLeastElements;
  return (is_large || (contraction.turns_a && contraction.rows_per_batch.is_static())) &&
         guard_less_equal(contraction.rows_per_batch, kMaxBlockRows);
}

}  // namespace

BufferId pack(StageBuilder& builder, const RightOperand& b) {
  if (const Constant* const weights = constant_weights(builder, b)) {
    return builder.derived_constant(*weights, describe(b), DType::Float32, packed_words(b).hint(), [&](std::byte* to) {
      pack_now(b, *weights, builder.compilation.threads, reinterpret_cast<float*>(to));
    });
  }
  const BufferId packed = builder.add_buffer({Buffer::Kind::Temporary, DType::Float32, packed_words(b)});
  if (b.filters) {
    builder.add(make_winograd_filter_kernel(*b.filters, b.packing.panels, packed, cpu_of(builder).code));
  } else {
    builder.add_move(make_packing_kernel(b.packing, packed));
  }
  return packed;
}

void add_contraction(StageBuilder& builder, Contraction contraction, RightOperand b, const Strided& result,
                     const AxisOrder& order) {
  CodeLibrary& code = cpu_of(builder).code;
  contraction.is_step = cpu_of(builder).weights_stay_cached;
  contraction.rereads_weights = contraction.is_step && contraction.rows_per_batch.is_static() &&
                                contraction.rows_per_batch.hint() <= kLoadBoundRows;
  Products& products = contraction.products;
  if (result.type == DType::Int32) {
    products = {.precision = b.source.type == DType::Int8 ? Precision::Int8 : Precision::Int16, .of_codes = true};
    b.packing.element_bytes = contraction.element_bytes();
    if (!contraction.depth.empty() && contraction.depth.back().stride == 1)
      b.packing.run = contraction.depth.back().extent;
  } else {
    products = choose_products(builder, contraction, b);
  }
  // One or two rows need wide panels, or each multiply-add would wait for the one before.
  const int most_vectors = contraction.rereads_weights && contraction.rows_per_batch.hint() <= 2
                               ? kMaxTileVectors
                               : code.target().tile_vectors;
  contraction.panels = b.packing.panels =
      products.paired || products.is_grouped()
          ? PanelShape{code.target().lanes, kNarrowVectors}
          : PanelShape::for_columns(code.target(), contraction.columns, most_vectors);
  if (is_packed_by_kernel(builder, contraction, b)) {
    contraction.b = b.source.buffer;
    contraction.packs_b = b.packing;
  } else if (!products.is_scaled()) {
    contraction.b = pack(builder, b);
  } else if (!scale_operands(builder, contraction, b)) {
    if (products.precision != Precision::Float32) contraction.b = pack(builder, b);
    products = {};
    builder.graph.layers[builder.origin_label()] = Precision::Float32;
  }
  builder.add_tiles(result, order, contraction.groups.extent * contraction.columns,
                    {contraction.a.buffer, contraction.b},
                    [contraction, &code](const LoopNest& epilogue, std::span<const Buffer> buffers) {
                      return make_contraction_kernel(contraction, epilogue, buffers, code);
                    });
}

}  // namespace fusewright::native
