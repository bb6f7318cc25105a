#include "engines/native/codegen/object_code.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RTDyldMemoryManager.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/Memory.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <array>
#include <mutex>

#include "base/check.h"
#include "base/numbers.h"
#include "engines/native/codegen/ir.h"

namespace fusewright::native {
namespace {

using llvm::sys::Memory;

void set_up_llvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
  // The options reach only our own copy of LLVM.
#ifdef __aarch64__
  // The scheduler would hoist loads until register tiles spill.
  constexpr std::array kOptions{"fusewright", "-enable-misched=false"};
#else
  // Strength reduction would take a quarter of the time, for addresses that already suit x86's addressing modes.
  // The combiner would regroup a tile's integer sums until they spill.
  constexpr std::array kOptions{"fusewright", "-disable-lsr", "-x86-machine-combiner=false"};
#endif
  llvm::cl::ParseCommandLineOptions(kOptions.size(), kOptions.data());
}

std::string features_of(const Target& target) {
  std::vector<std::string_view> features;
  if (target.has_integer_dot) features.insert(features.end(), {"+avx512vnni", "+fast-dpwssd"});
  if (target.has_bfloat16_dot) features.emplace_back("+avx512bf16");
  return fmt::to_string(fmt::join(features, ","));
}

/// One mapping for all sections, none of which is written once it is linked.
class CodeMemory final : public llvm::RTDyldMemoryManager {
 public:
  explicit CodeMemory(size_t bytes) {
    std::error_code error;
    block_ = llvm::sys::OwningMemoryBlock(
        Memory::allocateMappedMemory(bytes, nullptr, Memory::MF_READ | Memory::MF_WRITE, error));
    if (error) fail("cannot allocate memory for code: {}", error.message());
  }

  uint8_t* allocateCodeSection(uintptr_t bytes, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/) override {
    const int64_t start = round_up(used_, std::max<int64_t>(alignment, kCacheLine));
    used_ = start + static_cast<int64_t>(bytes);
    if (std::cmp_greater(used_, block_.allocatedSize())) internal_error("the code outgrew its memory");
    return static_cast<uint8_t*>(block_.base()) + start;
  }
  uint8_t* allocateDataSection(uintptr_t bytes, unsigned alignment, unsigned id, llvm::StringRef name,
                               bool /*read_only*/) override {
    return allocateCodeSection(bytes, alignment, id, name);
  }
  bool finalizeMemory(std::string* /*complaint*/) override {
    const std::error_code error =
        Memory::protectMappedMemory(block_.getMemoryBlock(), Memory::MF_READ | Memory::MF_EXEC);
    if (error) fail("cannot make generated code executable: {}", error.message());
    return false;
  }
  /// Looks among this library's own dependencies, which the process may have loaded privately.
  uint64_t getSymbolAddress(const std::string& name) override {
    return reinterpret_cast<uint64_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }

 private:
  llvm::sys::OwningMemoryBlock block_;
  int64_t used_ = 0;
};

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  static std::once_flag set_up;
  std::call_once(set_up, set_up_llvm);
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  const llvm::Target* const back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) internal_error(error);
  return std::unique_ptr<llvm::TargetMachine>(back_end->createTargetMachine(
      triple, target.llvm_cpu, features_of(target), {}, llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

}  // namespace

/// Setting up the passes takes as long as running them on a small routine, so they serve one module after another.
struct ObjectCompiler::BackEnd {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream{object};
  llvm::legacy::PassManager passes;
};

// The generators emit vector code in its final form, so only the back end runs.
ObjectCompiler::ObjectCompiler(const Target& target) : target_(target), back_end_(std::make_unique<BackEnd>()) {
  auto& [context, machine, object, stream, passes] = *back_end_;
  context.setDiscardValueNames(true);
  machine = make_machine(target);
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    internal_error("LLVM cannot emit objects for this machine");
  }
}

ObjectCompiler::~ObjectCompiler() = default;

std::string ObjectCompiler::compile(const std::function<void()>& generate) {
  auto& [context, machine, object, stream, passes] = *back_end_;
  llvm::Module module("fusewright", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  ir::define_routine(module, target_, generate);
  std::string complaint;
  if (llvm::raw_string_ostream text(complaint); llvm::verifyModule(module, &text)) internal_error(complaint);
  object.clear();
  passes.run(module);
  return std::string(object);
}

std::string describe_machine(const Target& target) {
  // Asking the CPU is slow in a virtual machine.
  static const std::string kTunedFor = llvm::sys::getHostCPUName().str();
  return fmt::format("{} {} {}", target.name, features_of(target), kTunedFor);
}

std::vector<std::shared_ptr<void>> load_objects(std::span<const std::string_view> objects) {
  if (objects.empty()) return {};
  // What linking adds for a section or a call is less than twice the header or relocation that the object has for it.
  size_t bytes = 0;
  for (const std::string_view object : objects) bytes += 2 * object.size();
  const auto memory = std::make_shared<CodeMemory>(bytes);
  std::vector<std::shared_ptr<void>> routines;
  for (const std::string_view object : objects) {
    const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "routine"}));
    llvm::RuntimeDyld linker(*memory, *memory);
    linker.loadObject(*file);
    linker.resolveRelocations();
    if (linker.hasError()) internal_error(linker.getErrorString().str());
    routines.emplace_back(memory, linker.getSymbolLocalAddress(ir::kRoutineName));
  }
  memory->finalizeMemory(nullptr);
  return routines;
}

}  // namespace fusewright::native
