#include "engines/native/gpu/codegen/ptx.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "base/check.h"
#include "engines/native/codegen/ir_builder.h"

namespace fusewright::native::gpu {
namespace {

constexpr const char* kTriple = "nvptx64-nvidia-cuda";
/// A thread's widest access is its vector. The rest of a `Target` is for CPUs.
constexpr Target kThread{"ptx", "", kVectorBytes / kWord};

/// What stands for each parameter until their number is known.
thread_local std::vector<llvm::Instruction*> placeholders;

std::unique_ptr<llvm::TargetMachine> make_machine(llvm::StringRef architecture) {
  static std::once_flag set_up;
  std::call_once(set_up, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  const llvm::Triple triple(kTriple);
  std::string error;
  const llvm::Target* const back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) internal_error(error);
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, architecture, "+ptx83", {}, std::nullopt));
}

}  // namespace

struct KernelSource::Llvm {
  llvm::LLVMContext context;
  llvm::Module module{"fusewright", context};
};

KernelSource::KernelSource(const Machine& machine, int resident_blocks, const std::function<void()>& body)
    : llvm_(std::make_unique<Llvm>()) {
  llvm::LLVMContext& context = llvm_->context;
  context.setDiscardValueNames(true);
  llvm_->module.setTargetTriple(llvm::Triple(kTriple));
  llvm_->module.setDataLayout(llvm::Triple(kTriple).computeDataLayout());
  const auto declare = [&](const char* name, size_t parameters) {
    const std::vector<llvm::Type*> words(parameters, llvm::Type::getInt64Ty(context));
    return llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), words, false),
                                  llvm::Function::ExternalLinkage, name, llvm_->module);
  };

  placeholders.clear();
  llvm::Function* const draft = declare("draft", 0);
  ir::build_function(*draft, kThread, [&] {
    body();
    ir::builder().CreateRetVoid();
  });
  llvm::Function* const kernel = declare(kName, placeholders.size());
  kernel->splice(kernel->end(), draft);
  draft->eraseFromParent();
  for (llvm::Argument& parameter : kernel->args()) {
    placeholders[parameter.getArgNo()]->replaceAllUsesWith(&parameter);
    placeholders[parameter.getArgNo()]->eraseFromParent();
  }
  kernel->setCallingConv(llvm::CallingConv::PTX_Kernel);
  kernel->addFnAttr(llvm::Attribute::Convergent);
  // Later GPUs compile the PTX of earlier ones.
  kernel->addFnAttr("target-cpu", machine.overlaps_launches() ? "sm_90" : "sm_80");
  kernel->addFnAttr("nvvm.reqntid", std::to_string(kBlockThreads));
  if (resident_blocks > 0) kernel->addFnAttr("nvvm.minctasm", std::to_string(resident_blocks));
}

KernelSource::~KernelSource() = default;

cache::Digest KernelSource::digest() const {
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(llvm_->module, stream);
  return cache::digest_of(bitcode);
}

std::string KernelSource::to_ptx() {
  llvm::Module& module = llvm_->module;
  std::string complaint;
  if (llvm::raw_string_ostream text(complaint); llvm::verifyModule(module, &text)) internal_error(complaint);
  const auto machine = make_machine(module.getFunction(kName)->getFnAttribute("target-cpu").getValueAsString());
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
    internal_error("LLVM cannot emit PTX");
  }
  passes.run(module);
  return std::string(ptx);
}

ir::Value add_parameter() {
  llvm::BasicBlock& entry = ir::builder().GetInsertBlock()->getParent()->getEntryBlock();
  llvm::Value* const unknown = llvm::PoisonValue::get(ir::builder().getInt64Ty());
  return {placeholders.emplace_back(llvm::IRBuilder<>(&entry, entry.begin()).Insert(new llvm::FreezeInst(unknown))),
          DType::Int64};
}

}  // namespace fusewright::native::gpu
