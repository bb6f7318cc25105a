#pragma once

#include <functional>

#include "describe/primitives.h"
#include "fusewright/kernel_json.h"
#include "primitives/ancestry.h"

namespace fusewright::describing {

/// How a value crosses a kernel's border.
struct Border {
  AxisOrder order;
  std::vector<std::string> names;
};

/// What the options and the model's device put before the operators.
kernel_json::Heading make_heading(const Session& session, const KernelJsonOptions& options);

/// A kernel that is made of part of a program. Its members throw `Unsupported`, naming the node, for what the format
/// cannot express.
class Excerpt {
 public:
  /// It computes the roots from constants and from the values that `border_of` knows, which must include all inputs.
  /// What only moves an input or a constant is put down to `node`.
  Excerpt(const prim::Program& program, const SizeValues& sizes, std::vector<prim::ValueId> roots,
          const std::function<std::optional<Border>(prim::ValueId)>& border_of, std::string node);

  /// These give the output's position. A value must be a root.
  size_t add_output(prim::ValueId value, Border border);
  /// The value's elements as it stores them: once, however it broadcasts them.
  size_t add_compact_output(prim::ValueId value, const AxisOrder& order);
  /// A vector that repeats the tensor's one element.
  size_t add_fill(const Tensor& element, int64_t count, const std::string& node);

  /// Nothing if the roots do not need the value.
  std::optional<Term> term_of(prim::ValueId value) const;
  KernelDescription finish(const kernel_json::Heading& heading);

 private:
  Laid compute(prim::ValueId value);
  Laid constant(const Tensor& tensor);
  Laid input(DType type, const Shape& shape, Border border, std::optional<Tensor> constant);
  size_t output(const Term& term, Border border);
  void begin(prim::ValueId value);

  const prim::Program& program_;
  const SizeValues& sizes_;
  std::string node_;
  Terms terms_;
  std::map<prim::ValueId, Laid> values_;
  std::map<int, KernelArgument> inputs_;  ///< By their terms.
  std::vector<KernelArgument> outputs_;
};

}  // namespace fusewright::describing
