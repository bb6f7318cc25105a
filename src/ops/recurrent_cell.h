#pragma once

#include "ops/call.h"

namespace fusewright::ops {

/// The arithmetic of one direction of an RNN, GRU or LSTM. 16-bit floats are computed in float32.
class RecurrentCell {
 public:
  /// An LSTM has both; the others leave `memory` empty. Shaped [batch, hidden].
  struct State {
    Value hidden;
    Value memory;
  };
  /// Those of all directions, as the node has them. The last two may be empty.
  struct Weights {
    Value recurrence;
    Value bias;
    Value peepholes;
  };

  /// Checks the weights, and asks for all attributes but "direction" and "layout".
  RecurrentCell(Attributes& attributes, const Weights& weights, int direction, int directions);

  Dim hidden_size() const { return size_; }
  /// What the inputs and biases add to the gates. `x` is [steps, batch, features].
  Value project(Value x, Value input_weights) const;
  /// `projected` is one step of what `project` gives.
  State step(const State& state, Value projected) const;

 private:
  enum class Kind : uint8_t { Simple, Gated, LongShortTerm };
  struct Activation {
    Value (*formula)(Value x, double alpha, double beta);
    double alpha;
    double beta;
  };

  void read_activations(Attributes& attributes);
  /// This direction's part of weights that must be [directions] + `shape`.
  Value own(Value weights, const Dims& shape, std::string_view role) const;
  /// `count` gates from `first` on, of values that have the gates side by side on their last axis.
  Value gates(Value all, int first, int count = 1) const;
  Value activate(size_t which, Value x) const;
  /// The same for what feeds a gate, which is clipped.
  Value activate_gate(size_t which, Value x) const;
  State gated_step(Value hidden, Value projected) const;
  State long_short_term_step(const State& state, Value projected) const;

  Kind kind_ = Kind::Simple;
  int gate_count_ = 1;
  int direction_;
  int directions_;
  Dim size_;
  Value recurrence_;  ///< [hidden, gates * hidden]
  Value bias_;
  Value peepholes_;
  std::vector<Activation> activations_;
  std::optional<float> clip_;
  bool resets_after_product_ = false;
  bool couples_gates_ = false;
};

}  // namespace fusewright::ops
