#include "engines/native/gpu/runtime/commands.h"

#include <algorithm>

#include "base/check.h"
#include "engines/native/loops/loop_nest.h"
#include "runtime/packing.h"

namespace fusewright::native::gpu {
namespace {

using runtime::Buffer;
using Source = Parameter::Source;

/// The first of the `Bases`. Inputs and outputs follow by turns.
enum Base : uint8_t { Zero, Arena, Control, Fault, FirstArgument };

constexpr int64_t kAlignment = 256;

/// By buffer, and then for each kernel's scratch in order.
std::vector<runtime::Lifetime> find_lifetimes(const KernelGraph& graph, std::span<const ScheduledLaunch> launches,
                                              const SizeValues& sizes) {
  std::vector<runtime::Lifetime> lifetimes(graph.buffers.size());
  for (int index = 0; index < std::ssize(launches); ++index) {
    for (const Schedule& part : launches[index].parts())
      lifetimes.push_back({round_up(part.scratch_bytes, kAlignment), index, index});
    for (const Kernel* const kernel : launches[index].launch().kernels) {
      kernel->for_each_use([&](const runtime::Use& use) {
        const Buffer& buffer = graph.buffers[use.buffer];
        if (buffer.kind != Buffer::Kind::Temporary) return;
        if (lifetimes[use.buffer].bytes == 0)
          lifetimes[use.buffer] = {round_up(buffer.bytes(sizes), kAlignment), index};
        lifetimes[use.buffer].last = index;
      });
    }
  }
  return lifetimes;
}

Command::Word place_of(const Buffer& buffer, const runtime::Lifetime& lifetime) {
  if (buffer.kind == Buffer::Kind::Temporary) return {Arena, lifetime.offset};
  if (buffer.kind == Buffer::Kind::Constant) return {Zero, reinterpret_cast<int64_t>(buffer.data)};
  return {FirstArgument + 2 * buffer.index + (buffer.kind == Buffer::Kind::Output ? 1 : 0), 0};
}

}  // namespace

CommandList::CommandList(const KernelGraph& graph, std::span<const ScheduledLaunch> launches,
                         std::span<const LaunchCode* const> codes, const SizeValues& sizes) {
  std::vector<runtime::Lifetime> lifetimes = find_lifetimes(graph, launches, sizes);
  arena_bytes = runtime::pack_lifetimes(lifetimes);
  std::span<const runtime::Lifetime> scratches = std::span(lifetimes).subspan(graph.buffers.size());
  for (size_t index = 0; index < launches.size(); ++index) {
    const std::vector<Schedule>& parts = launches[index].parts();
    std::vector<int64_t> first_blocks{0};
    std::vector<int64_t> counters{Workspace::kZeroBytes};
    for (const Schedule& part : parts) {
      first_blocks.push_back(first_blocks.back() + part.blocks);
      counters.push_back(counters.back() + part.counters * kWord);
    }
    if (first_blocks.back() > INT32_MAX)
      fail("a kernel would have {} blocks, more than a GPU takes", first_blocks.back());
    if (counters.back() > Workspace::kControlBytes) internal_error("a launch has too many counters");

    const auto word_for = [&](const Parameter& parameter) -> Command::Word {
      switch (parameter.source) {
        case Source::Buffer:
          return place_of(graph.buffers[parameter.index], lifetimes[parameter.index]);
        case Source::Scratch:
          return {Arena, scratches[parameter.index].offset};
        case Source::Counters:
          return {Control, counters[parameter.index]};
        case Source::FirstBlock:
          return {Zero, first_blocks[parameter.index]};
        case Source::Zeros:
          return {Control, 0};
        case Source::FaultRecord:
          return {Fault, 0};
        case Source::Check:
          return {Zero, std::ssize(checks) + parameter.index + 1};
        default:
          return {Zero, 0};
      }
    };
    const auto& [signature, module] = *codes[index];
    Command command{module->function,
                    {{static_cast<unsigned>(first_blocks.back()), 1, 1},
                     {kBlockThreads, 1, 1},
                     static_cast<unsigned>(launches[index].shared_bytes())}};
    for (const Parameter& parameter : signature.parameters)
      command.words.emplace_back(word_for(parameter)).offset += parameter.number(sizes);
    command.call = parts[0].call;
    if (command.call) {
      command.call_words.push_back({Arena, scratches[0].offset});
      for (const auto& [buffer, offset] : command.call->places) {
        command.call_words.emplace_back(place_of(graph.buffers[buffer], lifetimes[buffer])).offset +=
            offset * static_cast<int64_t>(size_of(graph.buffers[buffer].type));
      }
    }
    commands.push_back(std::move(command));
    checks.insert(checks.end(), signature.checks.begin(), signature.checks.end());
    scratches = scratches.subspan(parts.size());
  }
}

Bases CommandList::bases(Workspace& workspace, void* fault_record, std::span<const void* const> inputs,
                         std::span<void* const> outputs) const {
  Bases bases(FirstArgument + 2 * std::max(inputs.size(), outputs.size()));
  bases[Arena] = cuda::address_of(workspace.arena(arena_bytes));
  bases[Control] = cuda::address_of(workspace.control());
  bases[Fault] = cuda::address_of(fault_record);
  for (size_t index = 0; index < inputs.size(); ++index)
    bases[FirstArgument + 2 * index] = cuda::address_of(inputs[index]);
  for (size_t index = 0; index < outputs.size(); ++index)
    bases[FirstArgument + 2 * index + 1] = cuda::address_of(outputs[index]);
  return bases;
}

void CommandList::check_indices(FaultRecord record) const {
  const auto [index, check_and_extent] = record;
  if (check_and_extent == 0) return;
  const uint64_t check = check_and_extent >> FaultRecord::kExtentBits;
  fail_bad_index(checks.at(check - 1), index,
                 static_cast<int64_t>(check_and_extent - (check << FaultRecord::kExtentBits)));
}

}  // namespace fusewright::native::gpu
