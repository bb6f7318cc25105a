#pragma once

#include <set>
#include <span>

#include "base/axes.h"
#include "formats/draft.h"
#include "formats/onnx_wire.h"

/// Reads OneFlow's Jobs.
namespace fusewright::oneflow {

using drafting::Draft;
using drafting::map;
using drafting::test;
using drafting::Value;

/// The names of the tensors at each port.
using Ports = std::map<std::string, std::vector<std::string>>;

/// A field that maps strings to messages.
std::map<std::string, std::string_view> read_map(std::string_view message, uint32_t number);
std::optional<double> read_double(std::string_view message, uint32_t number);
Shape read_shape(std::string_view message);
DType read_type(int64_t number);

struct Declared {
  DType type;
  Shape shape;
};

/// A user op while it is translated. An input that is never asked for is refused. Accessors throw `Error` for what is
/// missing.
class Operator {
 public:
  /// What it needs of its Job.
  class Surroundings {
   public:
    virtual Draft& draft() = 0;
    virtual Node& last_node() = 0;
    /// `port` is such as "in_0".
    virtual Value look_up(const std::string& tensor, const std::string& port) = 0;
    virtual Declared declared(const std::string& tensor) const = 0;
    virtual void define(const std::string& tensor, const Value& value) = 0;
    /// What a variable holds once the updates so far are made. Other ops read what it held before the step.
    virtual Value latest(const std::string& tensor) = 0;
    virtual void assign(const std::string& tensor, const Value& value) = 0;

   protected:
    ~Surroundings() = default;
  };

  Operator(std::string_view conf, Ports inputs, Ports outputs, Surroundings& job);

  Draft& draft() const { return job_.draft(); }
  Node& last_node() const { return job_.last_node(); }

  bool has(const std::string& port) const { return inputs_.contains(port); }
  Value input(const std::string& port) { return inputs(port).front(); }
  std::vector<Value> inputs(const std::string& port);
  /// Of an op whose ports' names do not matter, in the order of those. There are that many.
  std::vector<Value> operands(size_t count);
  Value operand() { return operands(1)[0]; }
  /// A variable that it changes.
  Value state(const std::string& port);
  void assign(const std::string& port, const Value& value) { job_.assign(inputs_.at(port)[0], value); }

  /// Of its output; of several, the last by name that has not been given.
  Declared result() const;
  bool wants(const std::string& port) const { return outputs_.contains(port); }
  /// For an op with several outputs. It does nothing if the port is not wanted, and takes its tensors in turn.
  void give(const std::string& port, const Value& value);
  /// Gives the output that is left, if one is, and checks that nothing was passed over.
  void finish(Value value);

  /// Any kind of number or flag.
  double number(const std::string& name, std::optional<double> fallback = {}) const;
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  bool flag(const std::string& name) const { return integer(name, 0) != 0; }
  std::string text(const std::string& name) const;
  /// A list or a shape; empty if it is absent.
  Shape integers(const std::string& name) const;

 private:
  std::map<std::string, std::string_view> attributes_;
  Ports inputs_;
  Ports outputs_;
  Surroundings& job_;
  std::set<std::string> used_;
};

using OnnxOp = const std::string&;

/// The result then gets its declared type and shape.
struct Translation {
  std::string_view names;  ///< Separated by spaces.
  Value (*translate)(Operator&, OnnxOp);
  std::string_view onnx_op;  ///< For a function that serves several ops.
};

// The families, each in the file of its name.
std::span<const Translation> arithmetic_ops();
std::span<const Translation> layer_ops();
std::span<const Translation> movement_ops();
std::span<const Translation> update_ops();

void translate(std::string_view conf, const Ports& inputs, const Ports& outputs, Operator::Surroundings& job);

inline Value operator+(const Value& a, const Value& b) { return map("Add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return map("Sub", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return map("Mul", {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return map("Div", {a, b}); }
inline Value operator+(const Value& a, double b) { return b == 0 ? a : a + like(a, b); }
inline Value operator*(const Value& a, double b) { return b == 1 ? a : a * like(a, b); }
inline Value rsqrt(const Value& x) { return map("Reciprocal", {map("Sqrt", {x})}); }

/// A reduction of ONNX's that keeps its axes. With none it gives x.
Value reduce(const std::string& name, const Value& x, const Shape& axes);
/// Sums over the axes along which that shape would be broadcast.
Value sum_to(const Value& x, const Shape& shape);
/// A vector that lies along one axis of x.
Value along(const Value& vector, const Value& x, int64_t axis);
Value transpose(const Value& x, const Shape& order);
/// Zeros of that shape, with the updates added at the indices on one axis.
Value scatter_add(const Shape& shape, const Value& indices, const Value& updates, int64_t axis);

}  // namespace fusewright::oneflow
