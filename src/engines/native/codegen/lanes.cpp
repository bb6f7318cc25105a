#include "engines/native/codegen/lanes.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>

#include "engines/native/codegen/ir_builder.h"
#include "engines/native/codegen/maths.h"

namespace fusewright::native::ir {
namespace {

/// The whole vectors that cover the elements of a step and reach beyond neither the first nor the last.
class Cover {
 public:
  Cover(Address first, DType type, int64_t stride, Step step)
      : first_(first), type_(type), stride_(static_cast<int>(stride)), step_(step) {}

  int parts() const { return std::abs(stride_); }
  /// In elements from the first.
  int start(int part) const {
    const int last = (step_.lanes - 1) * stride_;
    return std::min(std::min(last, 0) + part * step_.lanes, std::max(last, 0) - (step_.lanes - 1));
  }
  Address address(int part) const { return first_ + start(part) * static_cast<int64_t>(size_of(type_)); }
  /// Where the step's lane lies among the lanes of all parts.
  int place(int lane) const {
    const int part = (lane * stride_ - start(0)) / step_.lanes;
    return part * step_.lanes + lane * stride_ - start(part);
  }
  Value offsets(int part) const { return lane_numbers(DType::Int32, step_.lanes) + start(part); }
  /// The lanes of a part up to the last active element; nothing if all are active.
  Value reached(int part) const {
    if (!step_.active) return {};
    const Value last = (convert(step_.active, DType::Int32) - 1) * stride_;
    return stride_ > 0 ? offsets(part) <= last : offsets(part) >= last;
  }

 private:
  Address first_;
  DType type_;
  int stride_;
  Step step_;
};

/// The same number, of which LLVM knows nothing.
Value opaque(Value x) {
  llvm::Type* const type = x.raw()->getType();
  auto* const identity = llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=r,0", false);
  return {builder().CreateCall(identity, {x.raw()}), x.type()};
}

}  // namespace

Value pick_lanes(std::span<const Value> vectors, int lanes, const std::function<int(int)>& source) {
  std::vector<llvm::Value*> raw(vectors.size());
  std::ranges::transform(vectors, raw.begin(), &Value::raw);
  std::vector<int> sources(lanes);
  for (int lane = 0; lane < lanes; ++lane) sources[lane] = source(lane);
  llvm::Value* const joined = raw.size() == 1 ? raw[0] : llvm::concatenateVectors(builder(), raw);
  return {builder().CreateShuffleVector(joined, sources), vectors[0].type()};
}

Value add_in_place(Value sum, Value term) {
  llvm::Type* const type = sum.raw()->getType();
  auto* const add =
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type, type}, false), "vpaddd $2, $0, $0", "=v,0,v", false);
  llvm::CallInst* const call = builder().CreateCall(add, {sum.raw(), term.raw()});
  call->setDoesNotAccessMemory();
  return {call, sum.type()};
}

Value is_same(Address a, Address b) { return {builder().CreateICmpEQ(a.raw(), b.raw()), DType::Bool}; }

bool loads_by_vectors(int64_t stride) { return stride == -1 || (stride > 1 && stride <= kMostNearStride); }

bool stores_by_vectors(const Target& target, int64_t stride) {
  return target.has_masks_for_all_types() && loads_by_vectors(stride);
}

Value load_strided(Address first, DType type, int64_t stride, Step step) {
  const Cover cover(first, type, stride, step);
  std::vector<Value> parts(cover.parts());
  for (int part = 0; part < cover.parts(); ++part)
    parts[part] = load_element(cover.address(part), type, step.lanes, cover.reached(part));
  return pick_lanes(parts, step.lanes, [&](int lane) { return cover.place(lane); });
}

void store_strided(Address first, DType type, Value value, int64_t stride, Step step) {
  // A mask that is known to have one lane would meet the fault that `store` describes.
  if (step.active) step.active = opaque(step.active);
  const Cover cover(first, type, stride, step);
  for (int part = 0; part < cover.parts(); ++part) {
    const Value placed = pick_lanes({&value, 1}, step.lanes,
                                    [&](int lane) { return static_cast<int>((cover.start(part) + lane) / stride); });
    const Value wanted = equal(cover.offsets(part) % stride, 0);
    store_element(cover.address(part), type, placed, step.active ? wanted & cover.reached(part) : wanted);
  }
}

Value gather_words(Address start, DType type, Value offsets, Value mask) {
  const int lanes = target().lanes;
  std::vector<Value> parts;
  for (int first = 0; first < offsets.lanes(); first += lanes) {
    const Value own = take_lanes(offsets, first, lanes);
    const Value lowest = take_lanes(own, 0, 1);
    const Value steps = convert(own - lowest, DType::UInt32);
    const Value reach = take_lanes(steps, lanes - 1, 1);
    const auto shuffled = [&](int skipped) {
      const Value covering = load(start + (convert(lowest, DType::Int64) + skipped) * kWord, type, lanes,
                                  lane_numbers(DType::UInt32, lanes) + skipped <= reach);
      const char* const shuffle = lanes == 16 ? "x86.avx512.permvar.si.512" : "x86.avx2.permd";
      return reinterpret(target_intrinsic(shuffle, DType::Int32, {{covering, steps}}), type);
    };
    const Variable part(spread(constant(type, 0), lanes));
    choose(
        any_lane(steps > min(reach, kMostNearGatherStep * lanes - 1)),
        [&] { part.set(load(start + own * kWord, type, lanes, mask ? take_lanes(mask, first, lanes) : mask)); },
        [&] { part.set(select(steps < lanes, shuffled(0), shuffled(lanes))); });
    parts.push_back(part.get());
  }
  return pick_lanes(parts, offsets.lanes(), [](int lane) { return lane; });
}

}  // namespace fusewright::native::ir
