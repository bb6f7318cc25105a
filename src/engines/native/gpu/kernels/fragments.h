#pragma once

#include "engines/native/gpu/kernels/contraction.h"

/// A warp reads its operands straight into registers, in squares of 16 lines by 16 of the depth. Thread 4g + t takes
/// lines 2g and 2g + 1, and the *quad* of depths from 4t on. That is not the order that the tensor cores name them in,
/// but any order serves that is the same on both sides, and this one makes every access a whole vector.
namespace fusewright::native::gpu {

constexpr int kSquareSide = 16;
constexpr int kQuad = 4;

/// How many squares along the depth make a *step*, in which a thread takes four words of each of its lines.
constexpr int squares_per_step(DType word_type) { return word_type == DType::Float32 ? 1 : 2; }

/// The elements that `pack_fragments` writes.
int64_t packed_elements(const Operand& source, DType word_type);
/// Puts a static operand in the order that warps read it, as `word_type`, with zeros beyond its ends. `data` is its
/// buffer.
void pack_fragments(const Operand& source, const std::byte* data, DType word_type, std::byte* packed, int threads);

/// Whether runs of `width` along one of the operand's three layouts lie side by side, and are aligned.
bool is_adjacent(const Operand& operand, const Layout& along, const Layout& across, const Layout& beyond, int64_t width,
                 const SizeValues& sizes);
/// Which of a thread's elements lie side by side and aligned.
enum class Adjacency : uint8_t { None, Quads, LinePairs };
Adjacency find_adjacency(const Operand& operand, const SizeValues& sizes);

/// Where one line lies, and its part of each bound's coordinate.
struct Line {
  Value offset;
  std::vector<Value> coordinates;
};
Line find_line(Emitter& emitter, const Operand& operand, Value batch_offset, Value line);
/// The same for a place along the depth.
Line find_depth(Emitter& emitter, const Operand& operand, Value depth);
/// The elements' bits from there on, or zeros if that is out of bounds or `is_inside`, which may be null, is false.
Value load_bits(Emitter& emitter, const Operand& operand, const Line& line, const Line& depth, int lanes,
                Value is_inside);

/// Reads some squares of one operand, side by side, step by step along the depth.
class FragmentReader {
 public:
  struct Form {
    Adjacency adjacency;
    int squares;
    /// Whether the depth ends inside a step.
    bool is_ragged;
  };

  /// Lines beyond the last repeat earlier ones.
  FragmentReader(Emitter& emitter, const Operand& operand, DType word_type, Form form, Value batch, Value first_line);

  /// For each of the thread's lines, the bits of its quads as they are stored.
  std::vector<Value> read(Value step) const;

 private:
  std::vector<Value> read_packed(Value step) const;

  Emitter& emitter_;
  const Operand& operand_;
  Form form_;
  int quads_;
  Value lane_;
  std::vector<Line> lines_;
};

}  // namespace fusewright::native::gpu
