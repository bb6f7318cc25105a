#pragma once

#include "engines/native/gpu/kernels/contraction.h"

/// A warp takes its operands in squares of 16 lines by 16 of the depth. Thread 4g + t takes
/// lines 2g and 2g + 1, and the *quad* of depths from 4t on. That is not the order that the tensor cores name them in,
/// but any order serves that is the same on both sides, and this one makes every access a whole vector.
namespace fusewright::native::gpu {

constexpr int kSquareSide = 16;
constexpr int kQuad = 4;

/// How many squares along the depth make a *step*, in which a thread takes four words of each of its lines.
constexpr int squares_per_step(DType word_type) { return word_type == DType::Float32 ? 1 : 2; }
constexpr int64_t step_depth(DType word_type) { return int64_t{kSquareSide} * squares_per_step(word_type); }

// The thread's own place in a square.
Value first_line_of(const Emitter& emitter);
Value first_of_quad(const Emitter& emitter);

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
/// The start of some adjacent elements, which are zeros unless it `is_inside`. That is null if it always is.
struct Piece {
  Address address;
  Value is_inside;
};
Piece find_piece(Emitter& emitter, const Operand& operand, const Line& line, const Line& depth);
/// The bits of its elements. They must be aligned.
Value load_bits(Emitter& emitter, const Piece& piece, DType type, int lanes);

/// Some squares of one operand, side by side, as a warp reads them step by step along the depth. A thread takes them in
/// *pieces* of adjacent elements, and a *strand* is the pieces of one line or pair of lines.
class Fragments {
 public:
  Fragments(const Operand& operand, DType word_type, Adjacency adjacency, int squares);

  /// Tells apart those of one operand and count that emit different code.
  std::string key() const { return fmt::format("{}x{}", along_, across_); }
  /// What a step takes in shared memory.
  int64_t step_bytes() const { return strands_ * strand_bytes(); }

  /// The strands that one warp fetches for all that share them.
  struct Share {
    Value first;
    std::vector<Line> lines;
    /// Whether some of the lines may lie beyond the strands.
    bool is_ragged;
  };
  /// Lines beyond the operand's last repeat earlier ones.
  Share share(Emitter& emitter, Value batch, Value first_line, Value sharer, int sharers) const;

  /// Starts to copy a share of a step to shared memory, with zeros for the depth from `end` on.
  void fetch(Emitter& emitter, const Share& share, Value step, Value end, Address to) const;
  /// For each of the thread's lines, the bits of its quads as they are stored.
  std::vector<Value> read(Emitter& emitter, Address fetched) const;
  /// The same straight from the operand, for a share of all strands.
  std::vector<Value> read(Emitter& emitter, const Share& all, Value step, Value end) const;

 private:
  int pieces() const { return kQuad * quads_ / along_; }
  int64_t piece_bytes() const { return int64_t{along_} * across_ * static_cast<int64_t>(size_of(operand_.type)); }
  int64_t strand_bytes() const { return piece_bytes() * pieces() * kWarpThreads; }
  Piece piece_of(Emitter& emitter, const Line& line, int piece, Value step, Value end) const;
  Address place_of(Emitter& emitter, Address strand, int piece) const;
  std::vector<Value> join(const std::function<Value(int strand, int piece)>& bits_of) const;

  const Operand& operand_;
  int quads_;
  // The elements of a piece, along the depth and across the lines.
  int along_;
  int across_;
  int strands_;
};

}  // namespace fusewright::native::gpu
