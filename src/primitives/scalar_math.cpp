#include "primitives/scalar_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/check.h"

namespace fusewright::prim {

double compute(ScalarOp op, double a, double b) {
  switch (op) {
    case ScalarOp::Neg:
      return -a;
    case ScalarOp::Abs:
      return std::abs(a);
    case ScalarOp::Floor:
      return std::floor(a);
    case ScalarOp::Ceil:
      return std::ceil(a);
    case ScalarOp::Sqrt:
      return std::sqrt(a);
    case ScalarOp::Exp:
      return std::exp(a);
    case ScalarOp::Log:
      return std::log(a);
    case ScalarOp::Tanh:
      return std::tanh(a);
    case ScalarOp::Erf:
      return std::erf(a);
    case ScalarOp::Expm1:
      return std::expm1(a);
    case ScalarOp::Log1p:
      return std::log1p(a);
    case ScalarOp::Sin:
      return std::sin(a);
    case ScalarOp::Cos:
      return std::cos(a);
    case ScalarOp::Tan:
      return std::tan(a);
    case ScalarOp::Asin:
      return std::asin(a);
    case ScalarOp::Acos:
      return std::acos(a);
    case ScalarOp::Atan:
      return std::atan(a);
    case ScalarOp::Sinh:
      return std::sinh(a);
    case ScalarOp::Cosh:
      return std::cosh(a);
    case ScalarOp::Asinh:
      return std::asinh(a);
    case ScalarOp::Acosh:
      return std::acosh(a);
    case ScalarOp::Atanh:
      return std::atanh(a);
    case ScalarOp::Round:
      return std::nearbyint(a);
    case ScalarOp::Sigmoid:
      return 1 / (1 + std::exp(-a));
    case ScalarOp::Add:
      return a + b;
    case ScalarOp::Sub:
      return a - b;
    case ScalarOp::Mul:
      return a * b;
    case ScalarOp::Div:
      return a / b;
    case ScalarOp::Rem:
      return std::fmod(a, b);
    case ScalarOp::Pow:
      return std::pow(a, b);
    case ScalarOp::LogAddExp:
      return a == b ? a + std::numbers::ln2 : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
    case ScalarOp::Min:
      return std::isnan(a) || a < b ? a : b;
    case ScalarOp::Max:
      return std::isnan(a) || a > b ? a : b;
    case ScalarOp::Equal:
      return static_cast<double>(a == b);
    case ScalarOp::Less:
      return static_cast<double>(a < b);
    case ScalarOp::LessEqual:
      return static_cast<double>(a <= b);
    default:
      internal_error(fmt::format("{} of floats", name_of(op)));
  }
}

uint64_t compute(ScalarOp op, uint64_t a, uint64_t b) {
  constexpr uint64_t kWidth = 64;
  switch (op) {
    case ScalarOp::Neg:
      return -a;
    case ScalarOp::Abs:
      return a;
    case ScalarOp::Not:
      return ~a;
    case ScalarOp::Add:
      return a + b;
    case ScalarOp::Sub:
      return a - b;
    case ScalarOp::Mul:
      return a * b;
    case ScalarOp::Div:
      return b == 0 ? 0 : a / b;
    case ScalarOp::Rem:
      return b == 0 ? 0 : a % b;
    case ScalarOp::Min:
      return std::min(a, b);
    case ScalarOp::Max:
      return std::max(a, b);
    case ScalarOp::And:
      return a & b;
    case ScalarOp::Or:
      return a | b;
    case ScalarOp::Xor:
      return a ^ b;
    case ScalarOp::ShiftLeft:
      return b < kWidth ? a << b : 0;
    case ScalarOp::ShiftRight:
      return b < kWidth ? a >> b : 0;
    case ScalarOp::Equal:
      return static_cast<uint64_t>(a == b);
    case ScalarOp::Less:
      return static_cast<uint64_t>(a < b);
    case ScalarOp::LessEqual:
      return static_cast<uint64_t>(a <= b);
    default:
      internal_error(fmt::format("{} of integers", name_of(op)));
  }
}

int64_t compute(ScalarOp op, int64_t a, int64_t b) {
  const auto wrapping = [=](ScalarOp unsigned_op) {
    return static_cast<int64_t>(compute(unsigned_op, static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  };
  switch (op) {
    case ScalarOp::Abs:
      return a < 0 ? wrapping(ScalarOp::Neg) : a;
    case ScalarOp::Div:
      if (b == -1) return wrapping(ScalarOp::Neg);
      return b == 0 ? 0 : a / b;
    case ScalarOp::Rem:
      return b == 0 || b == -1 ? 0 : a % b;
    case ScalarOp::Min:
      return std::min(a, b);
    case ScalarOp::Max:
      return std::max(a, b);
    case ScalarOp::Less:
      return static_cast<int64_t>(a < b);
    case ScalarOp::LessEqual:
      return static_cast<int64_t>(a <= b);
    default:
      return wrapping(op);
  }
}

}  // namespace fusewright::prim
