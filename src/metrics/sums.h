#pragma once

#include <limits>

#include "base/thread_pool.h"
#include "metrics/view.h"

/// The passes over two tensors that every measure of their difference comes from. Both read in place, in pieces, and
/// sum in float64 or wider. The order of each sum is fixed, whatever the number of threads. If either tensor is
/// complex, real and imaginary parts count as separate numbers.
namespace fusewright {

/// A golden value of at most this size has no relative error.
constexpr double kNegligible = 0x1p-52;

/// `long double` is wide enough that no square of a double overflows or vanishes. A NaN reaches the extremes too.
struct Sums {
  struct Side {
    long double total = 0;
    long double squares = 0;
    long double deviations = 0;  ///< Squared, from the mean.
    long double least = std::numeric_limits<double>::infinity();
    long double most = -std::numeric_limits<double>::infinity();
  };

  int64_t count = 0;
  Side mine;
  Side golden;
  long double products = 0;
  long double gaps = 0;  ///< Of |mine - golden|.
  long double squared_gaps = 0;
  long double largest_gap = 0;
  long double ratios = 0;  ///< Of |mine / golden - 1|.
  long double largest_ratio = 0;
};

/// What to do where both sides hold NaN, or the same infinity.
enum class SharedSpecials : uint8_t { Keep, CountAsZero };

Sums sum_up(const View& mine, const View& golden, Range elements, Team& team,
            SharedSpecials specials = SharedSpecials::Keep);

/// The Kullback-Leibler divergence of the two sides, each scaled to [2^-23, 1] and then to a sum of one.
double divergence(const View& mine, const View& golden, Range elements, const Sums& sums, Team& team);

}  // namespace fusewright
