#include "engines/native/codegen/code_library.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <array>
#include <atomic>
#include <mutex>

#include "base/check.h"
#include "base/thread_pool.h"
#include "engines/native/codegen/ir.h"

namespace fusewright::native {
namespace {

class CodeMemory final : public llvm::SectionMemoryManager {
 public:
  CodeMemory() : SectionMemoryManager(nullptr, /*ReserveAlloc=*/true) {}
  /// Looks among this library's own dependencies, which the process may have loaded privately.
  uint64_t getSymbolAddress(const std::string& name) override {
    return reinterpret_cast<uint64_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }
};

/// All the code of the process. Never destroyed, since another thread may still run it at exit.
struct ProcessCode {
  std::mutex mutex;
  std::map<std::string, Routine::Function> by_key;
  std::vector<std::unique_ptr<CodeMemory>> memory;
  std::atomic<int64_t> generated = 0;
};

ProcessCode& process_code() {
  static auto* const kCode = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    llvm::InitializeNativeTargetAsmParser();
#ifdef __aarch64__
    // The scheduler would hoist loads until register tiles spill. The option reaches only our own copy of LLVM.
    constexpr std::array kOptions{"fusewright", "-enable-misched=false"};
    llvm::cl::ParseCommandLineOptions(kOptions.size(), kOptions.data());
#endif
    return new ProcessCode;
  }();
  return *kCode;
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  const llvm::Target* const back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) internal_error(error);
  std::vector<std::string_view> features;
  if (target.has_integer_dot) features.insert(features.end(), {"+avx512vnni", "+fast-dpwssd"});
  if (target.has_bfloat16_dot) features.emplace_back("+avx512bf16");
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, target.llvm_cpu, fmt::to_string(fmt::join(features, ",")), {},
                                    llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

/// The generators emit vector code in its final form, so only the back end runs.
llvm::SmallString<0> compile_object(llvm::TargetMachine& machine, const Target& target,
                                    const std::function<void()>& generate) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("fusewright", context);
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  ir::define_routine(module, target, generate);
  std::string complaint;
  if (llvm::raw_string_ostream stream(complaint); llvm::verifyModule(module, &stream)) internal_error(complaint);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    internal_error("LLVM cannot emit objects for this machine");
  }
  passes.run(module);
  return object;
}

Routine::Function load_object(llvm::StringRef object, CodeMemory& memory) {
  const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "routine"}));
  llvm::RuntimeDyld linker(memory, memory);
  linker.loadObject(*file);
  linker.finalizeWithMemoryManagerLocking();
  if (linker.hasError()) internal_error(linker.getErrorString().str());
  return reinterpret_cast<Routine::Function>(linker.getSymbolLocalAddress(ir::kRoutineName));
}

}  // namespace

Routine CodeLibrary::request(const std::string& key, const std::function<void()>& generate) {
  ProcessCode& code = process_code();
  const std::scoped_lock lock(code.mutex);
  Routine::Function& entry = code.by_key[fmt::format("{} {}", target_.name, key)];
  if (entry == nullptr) requests_.try_emplace(&entry, generate);
  return Routine(&entry);
}

void CodeLibrary::compile(int threads) {
  ProcessCode& code = process_code();
  const std::scoped_lock lock(code.mutex);
  std::vector<Routine::Function*> missing;
  for (const auto& [entry, generate] : requests_) {
    if (*entry == nullptr) missing.push_back(entry);
  }
  const size_t first = code.memory.size();
  code.memory.resize(first + missing.size());
  std::vector<std::unique_ptr<llvm::TargetMachine>> machines(threads);
  Team(threads).parallel_for(std::ssize(missing), [&](int64_t index, int member) {
    if (!machines[member]) machines[member] = make_machine(target_);
    const llvm::SmallString<0> object = compile_object(*machines[member], target_, requests_.at(missing[index]));
    code.memory[first + index] = std::make_unique<CodeMemory>();
    *missing[index] = load_object(object, *code.memory[first + index]);
    ++code.generated;
  });
  requests_.clear();
}

int64_t CodeLibrary::generated_count() { return process_code().generated; }

}  // namespace fusewright::native
