#include "metrics/sums.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "base/every_width.h"
#include "metrics/widen.h"

namespace fusewright {
namespace {

// GCC compares vectors lane by lane if they are wider than the CPU's.
#ifdef __x86_64__
constexpr int64_t kLanes = 4;
#else
constexpr int64_t kLanes = 2;
#endif
constexpr int64_t kChunk = 64 * kWidenedPiece;  // What one thread takes at a time.
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Vectors pass only by reference, since the registers that would carry them differ between the widths.
using Lanes = double __attribute__((vector_size(kLanes * sizeof(double))));
using LaneBits = uint64_t __attribute__((vector_size(kLanes * sizeof(double))));

long double lane_of(const Lanes& lanes, int lane) { return lanes[lane]; }
long double lane_of(long double number, int /*lane*/) { return number; }

[[gnu::always_inline]] inline void drop_sign(Lanes& lanes) {
  lanes = reinterpret_cast<Lanes>(reinterpret_cast<LaneBits>(lanes) & ~(uint64_t{1} << 63));
}
void drop_sign(long double& number) { number = std::abs(number); }

/// The same pieces of both tensors, as numbers.
template <class Number>
struct Piece {
  alignas(Lanes) std::array<Number, 2 * kWidenedPiece> mine;
  alignas(Lanes) std::array<Number, 2 * kWidenedPiece> golden;
  int64_t count;
};

struct Operands {
  const View& mine;
  const View& golden;
  SharedSpecials specials = SharedSpecials::Keep;

  int parts() const { return is_complex(mine.type()) || is_complex(golden.type()) ? 2 : 1; }

  template <class Number, class Body>
  void for_pieces(Range elements, const Body& body) const {
    Piece<Number> piece;
    for (int64_t start = elements.begin; start < elements.end; start += kWidenedPiece) {
      const Range part{start, std::min(elements.end, start + kWidenedPiece)};
      widen(mine, part, parts(), piece.mine.data());
      widen(golden, part, parts(), piece.golden.data());
      piece.count = part.size() * parts();
      for (int64_t i = 0; specials == SharedSpecials::CountAsZero && i < piece.count; ++i) {
        Number& m = piece.mine[i];
        Number& g = piece.golden[i];
        if (std::isnan(g) ? std::isnan(m) : std::isinf(g) && m == g) m = g = 0;
      }
      body(piece);
    }
  }
};

/// Adds up `body(chunk)` over the chunks, in their order.
template <class Total, class Body>
Total sum_chunks(Range elements, Team& team, const Body& body) {
  if (elements.size() <= kChunk) return body(elements);
  std::vector<Total> totals(ceil_div(elements.size(), kChunk));
  team.parallel_for(std::ssize(totals), [&](int64_t chunk, int) {
    const int64_t start = elements.begin + chunk * kChunk;
    totals[chunk] = body(Range{start, std::min(elements.end, start + kChunk)});
  });
  Total sum{};
  for (const Total& total : totals) sum += total;
  return sum;
}

/// Sums of one side. They are taken from an origin among the values, so that a large mean costs no precision.
template <class Number>
struct RunningSide {
  Number origin{}, shifts{}, squared_shifts{}, squares{};
  Number least = Number{} + kInfinity;
  Number most = Number{} - kInfinity;

  void start_at(double first) { origin = Number{} + (std::isfinite(first) ? first : 0); }

  [[gnu::always_inline]] void add(const Number& value) {
    const Number shift = value - origin;
    shifts += shift;
    squared_shifts += shift * shift;
    squares += value * value;
    least = value < least ? value : least;
    most = value > most ? value : most;
  }

  Sums::Side fold(int lanes, int64_t count) const {
    Sums::Side side;
    for (int lane = 0; lane < lanes; ++lane) {
      side.total += lane_of(shifts, lane);
      side.deviations += lane_of(squared_shifts, lane);
      side.squares += lane_of(squares, lane);
      side.least = std::min(side.least, lane_of(least, lane));
      side.most = std::max(side.most, lane_of(most, lane));
    }
    side.deviations -= side.total * side.total / count;
    side.total += lane_of(origin, 0) * count;
    return side;
  }
};

template <class Number>
struct Running {
  RunningSide<Number> mine, golden;
  Number products{}, gaps{}, squared_gaps{}, largest_gap{}, ratios{}, largest_ratio{};

  [[gnu::always_inline]] void add(const Number& m, const Number& g) {
    mine.add(m);
    golden.add(g);
    Number gap = m - g;
    Number ratio = m / g - 1;
    Number size = g;
    drop_sign(gap);
    drop_sign(ratio);
    drop_sign(size);
    ratio = size <= kNegligible ? Number{} : ratio;
    products += m * g;
    gaps += gap;
    squared_gaps += gap * gap;
    ratios += ratio;
    largest_gap = gap > largest_gap ? gap : largest_gap;
    largest_ratio = ratio > largest_ratio ? ratio : largest_ratio;
  }

  Sums fold(int lanes, int64_t count) const {
    if (count == 0) return {};
    Sums sums{count, mine.fold(lanes, count), golden.fold(lanes, count)};
    for (int lane = 0; lane < lanes; ++lane) {
      sums.products += lane_of(products, lane);
      sums.gaps += lane_of(gaps, lane);
      sums.squared_gaps += lane_of(squared_gaps, lane);
      sums.ratios += lane_of(ratios, lane);
      sums.largest_gap = std::max(sums.largest_gap, lane_of(largest_gap, lane));
      sums.largest_ratio = std::max(sums.largest_ratio, lane_of(largest_ratio, lane));
    }
    return sums;
  }
};

FUSEWRIGHT_EVERY_WIDTH void add_lanes(const Piece<double>& piece, Running<Lanes>& totals) {
  Running<Lanes> running = totals;
  for (int64_t i = 0; i < piece.count; i += kLanes) {
    Lanes m;
    Lanes g;
    std::memcpy(&m, &piece.mine[i], sizeof m);
    std::memcpy(&g, &piece.golden[i], sizeof g);
    running.add(m, g);
  }
  totals = running;
}

void merge(Sums::Side& side, int64_t count, const Sums::Side& other, int64_t other_count) {
  const long double step = side.total / count - other.total / other_count;
  side.deviations += other.deviations + step * step * count * other_count / (count + other_count);
  side.total += other.total;
  side.squares += other.squares;
  side.least = std::min(side.least, other.least);
  side.most = std::max(side.most, other.most);
}

struct ChunkSums : Sums {
  void operator+=(const Sums& other) {
    if (count == 0) {
      *this = {other};
    } else if (other.count > 0) {
      merge(mine, count, other.mine, other.count);
      merge(golden, count, other.golden, other.count);
      count += other.count;
      products += other.products;
      gaps += other.gaps;
      squared_gaps += other.squared_gaps;
      ratios += other.ratios;
      largest_gap = std::max(largest_gap, other.largest_gap);
      largest_ratio = std::max(largest_ratio, other.largest_ratio);
    }
  }
};

/// In `Lanes`, the range must hold whole vectors.
template <class Number>
Sums sum_in(const Operands& operands, Range elements) {
  constexpr bool kVector = std::is_same_v<Number, Lanes>;
  Running<Number> running;
  int64_t count = 0;
  operands.for_pieces<std::conditional_t<kVector, double, Number>>(elements, [&](const auto& piece) {
    if (count == 0) {
      running.mine.start_at(static_cast<double>(piece.mine[0]));
      running.golden.start_at(static_cast<double>(piece.golden[0]));
    }
    count += piece.count;
    if constexpr (kVector) {
      add_lanes(piece, running);
    } else {
      for (int64_t i = 0; i < piece.count; ++i) running.add(piece.mine[i], piece.golden[i]);
    }
  });
  return running.fold(kVector ? kLanes : 1, count);
}

/// Whether a double may fail to hold these integers, or the squares of these doubles.
bool outgrows_double(DType type, const Sums::Side& side) {
  if (size_of(type) < sizeof(double)) return false;
  const long double largest = std::max(-side.least, side.most);
  return largest >= (is_float(type) ? 1e100 : 0x1p53) || (largest > 0 && largest < 1e-100);
}

ChunkSums sum_chunk(const Operands& operands, Range elements) {
  const int64_t tail = elements.end - elements.size() % kLanes;
  ChunkSums sums{sum_in<Lanes>(operands, {elements.begin, tail})};
  if (outgrows_double(operands.mine.type(), sums.mine) || outgrows_double(operands.golden.type(), sums.golden)) {
    return {sum_in<long double>(operands, elements)};
  }
  sums += sum_in<long double>(operands, {tail, elements.end});
  return sums;
}

/// Maps a side's values to [2^-23, 1]. A constant side is all ones.
struct Scaling {
  double least, factor = 0, floor = 1;

  explicit Scaling(const Sums::Side& side) : least(static_cast<double>(side.least)) {
    if (static_cast<double>(side.most) == least) return;
    factor = static_cast<double>(1 / (side.most - side.least));
    floor = 0x1p-23;
  }

  template <class Number>
  [[gnu::always_inline]] void apply(Number& value) const {
    const Number lowest = Number{} + floor;
    value = (value - least) * factor;
    value = value > lowest ? value : lowest;
  }
};

/// Sums of p, of q and of p ln(p / q).
struct Entropy {
  double mine = 0, golden = 0, terms = 0;

  void operator+=(const Entropy& other) { *this = {mine + other.mine, golden + other.golden, terms + other.terms}; }
};

/// ln(p / q) = k ln 2 + 2 atanh((p - q 2^k) / (p + q 2^k)). The bits of p and q give a k that keeps the argument of
/// atanh within 0.2, where nine terms of its series are exact to 1e-14.
struct LogOfRatio {
  Lanes s;
  Lanes k;

  [[gnu::always_inline]] void reduce(const Lanes& p, const Lanes& q) {
    constexpr uint64_t kBias = 64;  // Keeps k positive.
    constexpr uint64_t kBitsOfTwoTo52 = uint64_t{1023 + 52} << 52;
    const auto q_bits = reinterpret_cast<LaneBits>(q);
    const LaneBits biased = (reinterpret_cast<LaneBits>(p) - q_bits + ((2 * kBias + 1) << 51)) >> 52;
    const auto near = reinterpret_cast<Lanes>(q_bits + ((biased - kBias) << 52));
    s = (p - near) / (p + near);
    k = reinterpret_cast<Lanes>(biased | kBitsOfTwoTo52) - (0x1p52 + kBias);
  }

  [[gnu::always_inline]] void add_to(Lanes& sum, const Lanes& weight) const {
    const Lanes s2 = s * s;
    const Lanes s4 = s2 * s2;
    const Lanes even = 2 + s4 * (2. / 5 + s4 * (2. / 9 + s4 * (2. / 13 + s4 * (2. / 17))));
    const Lanes odd = 2. / 3 + s4 * (2. / 7 + s4 * (2. / 11 + s4 * (2. / 15)));
    sum += weight * (k * std::numbers::ln2 + s * (even + s2 * odd));
  }
};

/// In two loops, since one would have too long a chain for the CPU to overlap its turns.
FUSEWRIGHT_EVERY_WIDTH void add_entropy(const Piece<double>& piece, Scaling mine, Scaling golden, Entropy& entropy) {
  struct Term {
    Lanes p;
    LogOfRatio logarithm;
  };
  std::array<Term, 2 * kWidenedPiece / kLanes> reduced;
  Lanes ps{}, qs{}, terms{};
  int64_t i = 0;
  for (; i + kLanes <= piece.count; i += kLanes) {
    Lanes p, q;
    std::memcpy(&p, &piece.mine[i], sizeof p);
    std::memcpy(&q, &piece.golden[i], sizeof q);
    mine.apply(p);
    golden.apply(q);
    ps += p;
    qs += q;
    reduced[i / kLanes].p = p;
    reduced[i / kLanes].logarithm.reduce(p, q);
  }
  for (int64_t index = 0; index < i / kLanes; ++index) reduced[index].logarithm.add_to(terms, reduced[index].p);
  for (int lane = 0; lane < kLanes; ++lane) entropy += {ps[lane], qs[lane], terms[lane]};
  for (; i < piece.count; ++i) {
    double p = piece.mine[i];
    double q = piece.golden[i];
    mine.apply(p);
    golden.apply(q);
    entropy += {p, q, p * std::log(p / q)};
  }
}

}  // namespace

Sums sum_up(const View& mine, const View& golden, Range elements, Team& team, SharedSpecials specials) {
  const Operands operands{mine, golden, specials};
  auto sums = sum_chunks<ChunkSums>(elements, team, [&](Range chunk) { return sum_chunk(operands, chunk); });
  // A comparison drops a NaN, but a sum of magnitudes keeps it.
  if (std::isnan(sums.gaps)) sums.largest_gap = sums.gaps;
  if (std::isnan(sums.ratios)) sums.largest_ratio = sums.ratios;
  for (Sums::Side* side : {&sums.mine, &sums.golden}) {
    if (std::isnan(side->squares)) side->least = side->most = side->squares;
  }
  return static_cast<const Sums&>(sums);
}

double divergence(const View& mine, const View& golden, Range elements, const Sums& sums, Team& team) {
  if (!std::isfinite(sums.mine.squares + sums.golden.squares)) return NAN;
  const Operands operands{mine, golden};
  const Scaling my_scaling(sums.mine);
  const Scaling golden_scaling(sums.golden);
  const auto entropy = sum_chunks<Entropy>(elements, team, [&](Range chunk) {
    Entropy total;
    operands.for_pieces<double>(chunk,
                                [&](const auto& piece) { add_entropy(piece, my_scaling, golden_scaling, total); });
    return total;
  });
  return std::max(entropy.terms / entropy.mine + std::log(entropy.golden / entropy.mine), 0.0);
}

}  // namespace fusewright
