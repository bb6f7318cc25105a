#include "flow/clusters/oversight.h"

#include <atomic>

#include "base/check.h"
#include "base/numbers.h"
#include "base/terminal.h"
#include "device/device.h"
#include "flow/stand_in_scope.h"
#include "fusewright/device.h"
#include "precision/accuracy.h"

namespace fusewright::flow {
namespace {

// The check looks for faults, which give errors near one. These bounds leave room for any honest rounding.
constexpr double kMostError = 1e-3;
constexpr double kMostErrorOfShortFloats = 0.3;
constexpr double kMostShareUnequal = 0.02;
/// A result that is all zero proves nothing, so up to this many are checked.
constexpr int kMostChecks = 8;

class OverseenExecutable final : public Executable {
 public:
  OverseenExecutable(std::unique_ptr<Executable> executable, Oversight oversight)
      : executable_(std::move(executable)), oversight_(std::move(oversight)) {}

  std::unique_ptr<Plan> bind(const SizeValues& sizes) const override { return std::make_unique<Bound>(*this, sizes); }
  PrecisionByLayer layers() const override { return executable_->layers(); }
  Device device() const override { return executable_->device(); }

 private:
  void check(std::span<const Tensor> results, std::span<const Tensor> references) const {
    const auto is_lowered = [](const auto& layer) { return layer.second != Precision::Float32; };
    const bool is_coarse = oversight_.has_short_floats || std::ranges::any_of(layers(), is_lowered);
    bool is_proved = false;
    for (size_t index = 0; index < results.size(); ++index) {
      const Tensor result = copy_to({}, results[index]);
      const bool is_real = is_float(result.type());
      const std::optional<double> distance = measure_accuracy(result, references[index], "").error;
      is_proved |= distance.has_value();
      const double error = is_real ? distance.value_or(0) : share_unequal(result, references[index]);
      const double fine_bound = is_real ? kMostError : kMostShareUnequal;
      const double bound = is_coarse ? kMostErrorOfShortFloats : fine_bound;
      if (error > bound) {
        fail(
            "{}: the engine is experimental, and its first result is wrong: output {} differs from the CPU's by "
            "{:.1e}, where {:.0e} is the most",
            oversight_.subject(), index, error, bound);
      }
    }
    if (is_proved || ++checks_ >= kMostChecks) is_trusted_ = true;
  }

  class Bound final : public Plan {
   public:
    Bound(const OverseenExecutable& owner, const SizeValues& sizes)
        : owner_(owner),
          oversight_(owner.oversight_),
          sizes_(sizes),
          inputs_(settle(oversight_.border.inputs, sizes)),
          outputs_(settle(oversight_.border.outputs, sizes)),
          plan_(owner.executable_->bind(sizes)),
          stand_in_(oversight_.stand_in->bind(sizes)) {
      for (const auto& [program, check] : oversight_.screen.known) {
        if (!known_fault_) known_fault_ = finding(check, evaluate(program, sizes), sizes);
      }
    }

    void run(std::span<const void* const> inputs, std::span<void* const> outputs) const override {
      oversee(inputs, outputs, [&] { plan_->run(inputs, outputs); });
    }

    /// The watcher judges the result itself.
    void watch(std::span<const void* const> inputs, std::span<void* const> outputs,
               const Watcher& watcher) const override {
      runs_or_declines(inputs, outputs, [&] { plan_->watch(inputs, outputs, watcher); });
    }

    std::vector<KernelProfile> profile(std::span<const void* const> inputs,
                                       std::span<void* const> outputs) const override {
      std::vector<KernelProfile> kernels;
      if (oversee(inputs, outputs, [&] { kernels = plan_->profile(inputs, outputs); })) return kernels;
      if (!owner_.device().is_cpu()) return {};
      kernels = stand_in_->profile(inputs.first(inputs_.size()), outputs);
      for (KernelProfile& kernel : kernels) kernel.description.insert(0, "native, standing in: ");
      return kernels;
    }

    std::vector<KernelProfile> launches() const override { return plan_->launches(); }
    std::map<std::string, std::string> files() const override { return plan_->files(); }

   private:
    /// The same as the next, with the check of a first result.
    template <class Run>
    bool oversee(std::span<const void* const> inputs, std::span<void* const> outputs, const Run& run) const {
      if (!runs_or_declines(inputs, outputs, run)) return false;
      if (!owner_.is_trusted_)
        owner_.check(wrap(outputs_, outputs, owner_.device()), run_on_cpu(*oversight_.reference->bind(sizes_), inputs));
      return true;
    }

    /// False if the stand-in has taken the call.
    template <class Run>
    bool runs_or_declines(std::span<const void* const> inputs, std::span<void* const> outputs, const Run& run) const {
      std::optional<std::string> fault =
          known_fault_ ? known_fault_ : inspect(oversight_.screen.inputs, inputs_, inputs);
      try {
        if (!fault) run();
        if (!fault) fault = inspect(oversight_.screen.outputs, outputs_, outputs);
      } catch (const Declined& refusal) {
        if (!oversight_.takes_declined_calls) fail_unsupported("{}: {}", oversight_.subject(), refusal.what());
        fault = refusal.what();
      }
      if (!fault) return true;
      stand_in(inputs, outputs);
      if (!StandInScope::report({oversight_.engine, oversight_.nodes, *fault}) && !owner_.has_warned_.test_and_set())
        remark(fmt::format("fusewright: {}: {}; such calls go to the native engine", oversight_.subject(), *fault));
      return false;
    }

    std::optional<std::string> inspect(std::span<const Screen::Check> checks, std::span<const TensorType> types,
                                       std::span<const void* const> addresses) const {
      for (const Screen::Check& check : checks) {
        const TensorType& type = types[check.position];
        const Tensor tensor(type.element, type.shape, const_cast<void*>(addresses[check.position]));
        if (std::optional<std::string> fault = finding(check, tensor, sizes_)) return fault;
      }
      return std::nullopt;
    }

    void stand_in(std::span<const void* const> inputs, std::span<void* const> outputs) const {
      if (owner_.device().is_cpu()) return stand_in_->run(inputs.first(inputs_.size()), outputs);
      for (size_t index = 0; const Tensor& result : run_on_cpu(*stand_in_, inputs))
        copy_bytes(owner_.device(), outputs[index++], {}, result.data(), result.bytes());
    }

    std::vector<Tensor> run_on_cpu(const Plan& plan, std::span<const void* const> inputs) const {
      std::vector<Tensor> arguments = wrap(inputs_, inputs, owner_.device());
      std::vector<const void*> from;
      for (Tensor& argument : arguments) {
        if (!argument.device().is_cpu()) argument = copy_to({}, argument);
        from.push_back(argument.data());
      }
      std::vector<Tensor> results;
      std::vector<void*> to;
      to.reserve(outputs_.size());
      for (const TensorType& type : outputs_) to.push_back(results.emplace_back(type.element, type.shape).data());
      plan.run(from, to);
      return results;
    }

    const OverseenExecutable& owner_;
    const Oversight& oversight_;
    SizeValues sizes_;
    std::vector<TensorType> inputs_;
    std::vector<TensorType> outputs_;
    std::unique_ptr<Plan> plan_;
    std::unique_ptr<Plan> stand_in_;
    std::optional<std::string> known_fault_;
  };

  std::unique_ptr<Executable> executable_;
  Oversight oversight_;
  mutable std::atomic_flag has_warned_;
  mutable std::atomic<int> checks_ = 0;
  mutable std::atomic<bool> is_trusted_ = !oversight_.reference;
};

}  // namespace

std::string Oversight::subject() const { return fmt::format("engine '{}', from {}", engine, nodes.front()); }

bool has_short_floats(const prim::Program& program) {
  return std::ranges::any_of(program.instructions, [](const prim::Instruction& value) {
    return (is_float(value.type) && size_of(value.type) < sizeof(float)) || value.as<prim::Dequantize>() != nullptr;
  });
}

std::unique_ptr<Executable> oversee(std::unique_ptr<Executable> executable, Oversight oversight) {
  return std::make_unique<OverseenExecutable>(std::move(executable), std::move(oversight));
}

}  // namespace fusewright::flow
