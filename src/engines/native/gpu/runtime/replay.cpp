#include "engines/native/gpu/runtime/replay.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace fusewright::native::gpu {
namespace {

using cuda::driver;
using cuda::Handle;

/// A command's parameters as the driver takes them.
struct Arguments {
  Arguments(const Command& command, const Bases& bases) : pointers(command.words.size()) {
    words.reserve(command.words.size());
    for (size_t index = 0; const auto& [base, offset] : command.words)
      pointers[index++] = &words.emplace_back(bases[base] + offset);
  }

  std::vector<uint64_t> words;
  std::vector<void*> pointers;
};

void call_library(const Command& command, const Bases& bases, Handle stream) {
  std::vector<void*> addresses;
  addresses.reserve(command.call_words.size());
  for (const auto& [base, offset] : command.call_words) addresses.push_back(std::bit_cast<void*>(bases[base] + offset));
  command.call->queue(std::span(addresses).subspan(1), addresses[0], stream);
}

void launch(std::span<const Command> commands, size_t index, const Bases& bases, bool overlap, Handle stream) {
  const Command& command = commands[index];
  // A library's work need not end with a kernel, which is all that can be overlapped.
  overlap = overlap && index > 0 && !command.call && !commands[index - 1].call;
  cuda::LaunchAttribute early{cuda::kProgrammaticSerialization, {1}};
  const cuda::LaunchConfig config{command.shape, stream, &early, overlap ? 1U : 0U};
  if (command.call && !command.call->follows_grid) call_library(command, bases, stream);
  if (command.shape.grid[0] > 0)
    driver().launch(&config, command.function, Arguments(command, bases).pointers.data(), nullptr);
  if (command.call && command.call->follows_grid) call_library(command, bases, stream);
}

Handle last_captured(Handle stream) {
  int status = 0;
  const Handle* nodes = nullptr;
  const void* edges = nullptr;
  size_t count = 0;
  driver().capture_state(stream, &status, nullptr, nullptr, &nodes, &edges, &count);
  // Null if the capture was invalidated, which its end then reports.
  return count == 0 ? nullptr : nodes[count - 1];
}

bool is_moved(const Command& command, const Bases& from, const Bases& to) {
  const auto differs = [&](const Command::Word& word) { return from[word.base] != to[word.base]; };
  return std::ranges::any_of(command.words, differs) || std::ranges::any_of(command.call_words, differs);
}

}  // namespace

void queue(std::span<const Command> commands, const Bases& bases, bool overlap) {
  for (size_t index = 0; index < commands.size(); ++index)
    launch(commands, index, bases, overlap, cuda::current_stream());
}

Replay::Replay(Device device, std::span<const Command> commands, Bases bases, bool overlap)
    : commands_(commands), bases_(std::move(bases)) {
  Handle stream = nullptr;
  driver().create_stream(&stream, cuda::kNonBlockingStream);
  const cuda::Owner stream_owner =
      cuda::own(device, stream, [](Handle done) { driver().destroy_stream.unchecked(done); });
  Handle graph = nullptr;
  driver().begin_capture(stream, cuda::kRelaxedCapture);
  try {
    for (size_t index = 0; index < commands.size(); ++index) {
      launch(commands, index, bases_, overlap, stream);
      nodes_.push_back(last_captured(stream));
    }
  } catch (...) {
    if (driver().end_capture.unchecked(stream, &graph) == 0) driver().destroy_graph.unchecked(graph);
    throw;
  }
  driver().end_capture(stream, &graph);
  graph_ = cuda::own(device, graph, [](Handle done) { driver().destroy_graph.unchecked(done); });
  Handle executable = nullptr;
  driver().instantiate(&executable, graph, 0);
  executable_ = cuda::own(device, executable, [](Handle done) { driver().destroy_executable.unchecked(done); });
}

bool Replay::move_to(const Bases& bases) {
  const auto is_stuck = [&](const Command& command) { return command.call && is_moved(command, bases_, bases); };
  if (std::ranges::any_of(commands_, is_stuck)) return false;
  const Bases before = std::exchange(bases_, Bases(bases.size(), 1));  // Matches nothing, should an update fail.
  for (size_t index = 0; const Command& command : commands_) {
    const Handle node = nodes_[index++];
    if (!is_moved(command, before, bases)) continue;
    Arguments arguments(command, bases);
    const cuda::KernelNode parameters{command.function, command.shape, arguments.pointers.data()};
    driver().update_node(executable_.get(), node, &parameters);
  }
  bases_ = bases;
  return true;
}

void Replay::queue() const { driver().launch_graph(executable_.get(), cuda::current_stream()); }

std::vector<double> time_commands(Device device, std::span<const Command> commands, const Bases& bases, bool overlap) {
  // Enough that the gaps around a graph hardly count.
  constexpr size_t kRepeats = 16;
  const auto mark = [&] {
    Handle event = nullptr;
    driver().create_event(&event, 0);
    cuda::Owner owner = cuda::own(device, event, [](Handle done) { driver().destroy_event.unchecked(done); });
    driver().record_event(event, cuda::current_stream());
    return owner;
  };
  std::vector<double> seconds;
  for (const Command& command : commands) {
    const std::vector<Command> repeated(kRepeats, command);
    const Replay replay(device, repeated, bases, overlap);
    replay.queue();
    const cuda::Owner start = mark();
    replay.queue();
    const cuda::Owner end = mark();
    cuda::synchronize(device);
    float milliseconds = 0;
    driver().elapsed_milliseconds(&milliseconds, start.get(), end.get());
    seconds.push_back(milliseconds / 1e3 / kRepeats);
  }
  return seconds;
}

}  // namespace fusewright::native::gpu
