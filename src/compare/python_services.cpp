#include "compare/python_services.h"

namespace fusewright::compare {
namespace {

PythonServices* registered = nullptr;

}  // namespace

void set_python_services(PythonServices& python) { registered = &python; }

PythonServices& python_services() {
  if (registered == nullptr) {
    refuse(Status::BadArgument, "scripts, .h5 files and .pt files need the command of the Python package");
  }
  return *registered;
}

}  // namespace fusewright::compare
