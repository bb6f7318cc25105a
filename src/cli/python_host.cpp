#include "cli/python_host.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace fusewright::cli {
namespace {

std::filesystem::path hosted_program;

}  // namespace

std::string python_interpreter() {
  const char* const python = std::getenv("FUSEWRIGHT_PYTHON");
  return python != nullptr ? python : FUSEWRIGHT_DEFAULT_PYTHON;
}

void continue_in_python(std::span<char* const> arguments) {
  constexpr auto kHost = "host.py";
  if (hosted_program.empty() && exists(program_path().replace_filename(kHost)))
    become_script(kHost, arguments.subspan(1));
}

void become_script(const char* name, std::span<char* const> arguments) {
  std::string python = python_interpreter();
  std::string script = program_path().replace_filename(name);
  std::vector<char*> command{python.data(), script.data()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  std::fflush(stdout);
  execvp(command[0], command.data());
}

std::filesystem::path program_path() {
  return hosted_program.empty() ? std::filesystem::read_symlink("/proc/self/exe") : hosted_program;
}

void set_hosted(std::filesystem::path program) { hosted_program = std::move(program); }

}  // namespace fusewright::cli
