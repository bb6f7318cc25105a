#pragma once

#include <llvm/IR/IRBuilder.h>

#include "engines/native/codegen/ir.h"

/// For the few files that add to the language of ir.h.
namespace fusewright::native::ir {

/// Fills an empty function with what `body` emits, which must end by returning.
void build_function(llvm::Function& function, const Target& target, const std::function<void()>& body);
llvm::IRBuilder<>& builder();
llvm::Type* llvm_type(DType type, int lanes);

}  // namespace fusewright::native::ir
