#include "compare/interpreter.h"

namespace fusewright::compare {
namespace {

Interpreter* registered = nullptr;

}  // namespace

void set_interpreter(Interpreter& python) { registered = &python; }

Interpreter& interpreter() {
  if (registered == nullptr) {
    refuse(Status::BadArgument, "scripts, .h5 files and .pt files need the command of the Python package");
  }
  return *registered;
}

}  // namespace fusewright::compare
