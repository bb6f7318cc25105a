#include "module.h"

#include <charconv>
#include <cstring>
#include <map>
#include <set>

#include "base/numbers.h"
#include "statement.h"

namespace fusewright::emulator {
namespace {

/// Cuts PTX into words and punctuation.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { next(); }

  std::string_view peek() const { return token_; }

  std::string_view next() {
    taken_line_ = line_;
    taken_at_ = at_ - token_.size();
    skip_space();
    const size_t start = at_;
    while (at_ < text_.size() && (std::isalnum(text_[at_]) != 0 || std::strchr("_$%.:-\"", text_[at_]) != nullptr))
      ++at_;
    if (at_ == start && at_ < text_.size()) ++at_;
    return std::exchange(token_, text_.substr(start, at_ - start));
  }

  /// The next token, which must exist.
  std::string_view word() {
    if (token_.empty()) fail("the text ends early");
    return next();
  }

  bool accept(std::string_view token) { return token_ == token && !next().empty(); }

  void expect(std::string_view token) {
    if (!accept(token)) fail("'{}' was expected before '{}'", token, token_);
  }

  /// The line of the last token that was taken, and its text.
  int line() const { return taken_line_; }
  std::string_view quote() const {
    const size_t start = text_.find_first_not_of(" \t", text_.rfind('\n', taken_at_) + 1);
    return text_.substr(start, text_.find('\n', start) - start);
  }

 private:
  void skip_space() {
    for (; at_ < text_.size(); ++at_) {
      if (text_.substr(at_).starts_with("//"))
        at_ = std::min(text_.find('\n', at_), text_.size() - 1);
      else if (std::isspace(text_[at_]) == 0)
        return;
      line_ += text_[at_] == '\n' ? 1 : 0;
    }
  }

  std::string_view text_;
  std::string_view token_;
  size_t at_ = 0;
  size_t taken_at_ = 0;
  int line_ = 1;
  int taken_line_ = 1;
};

/// The bits of an integer, or of a float that is written as its bits.
uint64_t number(std::string_view word) {
  if (word.starts_with('-')) return -number(word.substr(1));
  const bool hexadecimal = word.size() > 2 && word[0] == '0' && std::isalpha(word[1]) != 0;
  const char* end = word.data() + word.size() - (word.ends_with('U') ? 1 : 0);
  uint64_t value = 0;
  if (std::from_chars(word.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10).ptr != end) {
    fail("'{}' is neither a number nor declared", word);
  }
  return value;
}

Step decode(Statement& statement, Instruction& instruction) {
  static const std::set<std::string_view> without_effect = {"fence", "membar", "griddepcontrol", "prefetch",
                                                            "nanosleep"};
  if (without_effect.contains(statement.name)) {
    statement.modifiers.clear();
    return [](const Warp&, Mask) {};
  }
  if (statement.name == "trap") return [](const Warp&, Mask) { fail("the kernel trapped"); };
  if (Step step = decode_access(statement)) return step;
  if (Step step = decode_conversion(statement)) return step;
  if (Step step = decode_collective(statement, instruction)) return step;
  if (instruction.flow != Instruction::Flow::Next) return nullptr;
  const Type type = statement.take_type();
  return type.is_float() ? decode_float(statement, type) : decode_integer(statement, type);
}

class Parser {
 public:
  Parser(std::string_view ptx, DeviceMemory& memory) : tokens_(ptx), memory_(memory) {}

  Module parse() {
    const auto place = [&] { return fmt::format("line {}: '{}'", tokens_.line(), tokens_.quote()); };
    while (!tokens_.peek().empty()) in_context(place, [&] { parse_directive(); });
    return std::move(module_);
  }

 private:
  struct Variable {
    std::string_view name;
    size_t element_bytes = 1;
    size_t alignment = 1;
    size_t bytes = 0;
  };

  void parse_directive() {
    const std::string_view word = tokens_.word();
    if (word == ".version" || word == ".target" || word == ".address_size") {
      tokens_.word();
    } else if (word == ".entry") {
      parse_kernel();
    } else if (word == ".global" || word == ".const") {
      parse_table();
    } else if (word == ".extern" && tokens_.accept(".shared")) {
      symbols_[parse_variable().name] = 0;
      tokens_.expect(";");
    } else if (word != ".visible" && word != ".weak") {
      fail("the directive is unknown");
    }
  }

  Variable parse_variable() {
    Variable variable;
    bool is_pointer = false;
    while ((variable.name = tokens_.word()).starts_with('.')) {
      is_pointer = is_pointer || variable.name == ".ptr";
      if (const auto type = Type::named(variable.name.substr(1))) variable.element_bytes = type->bytes();
      // After `.ptr` the alignment is that of what is pointed to.
      if (variable.name == ".align") variable.alignment = number(tokens_.word());
    }
    variable.alignment = std::max(is_pointer ? 1 : variable.alignment, variable.element_bytes);
    variable.bytes = variable.element_bytes;
    if (tokens_.accept("[") && !tokens_.accept("]")) {
      variable.bytes *= number(tokens_.word());
      tokens_.expect("]");
    }
    return variable;
  }

  void parse_table() {
    const Variable table = parse_variable();
    uint64_t address = symbols_[table.name] = module_.tables.emplace_back(memory_.allocate(table.bytes));
    std::memset(memory_.at(address, table.bytes), 0, table.bytes);
    for (std::string_view word; (word = tokens_.word()) != ";";) {
      if (word.find_first_of("={},") == 0) continue;
      const uint64_t value = number(word);
      std::memcpy(memory_.at(address, table.element_bytes), &value, table.element_bytes);
      address += table.element_bytes;
    }
  }

  /// Places a variable after `used` bytes of its space.
  Kernel::Parameter parse_variable_after(size_t used) {
    const Variable variable = parse_variable();
    return {symbols_[variable.name] = round_up(used, variable.alignment), variable.bytes};
  }

  void parse_kernel() {
    kernel_ = &module_.kernels.emplace_back(Kernel{.name = std::string(tokens_.word())});
    kernel_->registers.resize(kSpecialRegisters);
    registers_ = {{"%tid.x", kThread},  {"%laneid", kLane},     {"%ntid.x", kThreads},
                  {"%ctaid.x", kBlock}, {"%nctaid.x", kBlocks}, {"_", kSink}};
    for (tokens_.expect("("); !tokens_.accept(")"); tokens_.accept(",")) {
      kernel_->parameters.push_back(parse_variable_after(kernel_->parameter_bytes()));
    }
    for (std::string_view word; (word = tokens_.word()) != "{";) {
      if (word == ".reqntid" || word == ".maxntid") kernel_->max_threads = number(tokens_.word());
      if (word == ".reqntid") kernel_->min_threads = kernel_->max_threads;
    }
    for (int depth = 1; depth > 0;) {
      if (tokens_.accept("{"))
        ++depth;
      else if (tokens_.accept("}"))
        --depth;
      else
        parse_statement();
    }
    kernel_->instructions.push_back({.flow = Instruction::Flow::Exit, .line = tokens_.line()});
    for (const auto& [branch, label] : std::exchange(branches_, {})) {
      if (!labels_.contains(label)) fail("the label {} is missing", label);
      kernel_->instructions[branch].target = labels_[label];
    }
  }

  void parse_statement() {
    if (tokens_.peek().ends_with(':')) {
      const std::string_view label = tokens_.word();
      labels_[label.substr(0, label.size() - 1)] = static_cast<int>(kernel_->instructions.size());
      return;
    }
    if (tokens_.accept(".reg")) {
      register_names_.insert(parse_variable().name);
      while (tokens_.peek() != ";") tokens_.word();
    } else if (tokens_.accept(".pragma")) {
      tokens_.word();
    } else if (tokens_.accept(".local")) {
      const auto [offset, bytes] = parse_variable_after(kernel_->local_bytes);
      kernel_->local_bytes = round_up(offset + bytes, 16);
    } else {
      kernel_->instructions.push_back(parse_instruction());
    }
    tokens_.expect(";");
  }

  Instruction parse_instruction() {
    Instruction instruction;
    if (tokens_.accept("@")) {
      instruction.guard_negated = tokens_.accept("!");
      instruction.guard = register_for(tokens_.word());
    }
    Statement statement = split(tokens_.word());
    instruction.line = tokens_.line();
    if (statement.name == "bra") {
      instruction.flow = Instruction::Flow::Branch;
      branches_.emplace_back(kernel_->instructions.size(), tokens_.word());
    } else if (statement.name == "ret" || statement.name == "exit") {
      instruction.flow = Instruction::Flow::Exit;
    } else {
      parse_operands(statement);
      instruction.step = decode(statement, instruction);
      if (!instruction.step) fail("the instruction is unknown");
      if (!statement.modifiers.empty()) fail("the modifier .{} is unknown", statement.modifiers.front());
    }
    return instruction;
  }

  static Statement split(std::string_view opcode) {
    Statement statement{.name = opcode.substr(0, opcode.find('.'))};
    for (size_t dot = opcode.find('.'); dot != std::string_view::npos; dot = opcode.find('.', dot + 1)) {
      statement.modifiers.push_back(opcode.substr(dot + 1, opcode.find('.', dot + 1) - dot - 1));
    }
    return statement;
  }

  void parse_operands(Statement& statement) {
    for (bool in_first = tokens_.peek() == "{"; tokens_.peek() != ";";) {
      const std::string_view word = tokens_.word();
      if (word == "}" && std::exchange(in_first, false)) statement.first_operand_size = statement.operands.size();
      if (word == "[") statement.address_offsets.push_back(0);
      if (word == "+" && !statement.address_offsets.empty())
        statement.address_offsets.back() = static_cast<int64_t>(number(tokens_.word()));
      else if (word.find_first_of("{}[],|") != 0)
        statement.operands.push_back(register_for(word));
    }
  }

  /// Takes a register, a variable or a number.
  int register_for(std::string_view word) {
    const auto [entry, is_new] = registers_.try_emplace(word, static_cast<int>(kernel_->registers.size()));
    if (is_new) kernel_->registers.push_back(initial_value(word));
    return entry->second;
  }

  uint64_t initial_value(std::string_view word) const {
    if (const auto symbol = symbols_.find(word); symbol != symbols_.end()) return symbol->second;
    const std::string_view family = word.substr(0, word.find_last_not_of("0123456789") + 1);
    return register_names_.contains(word) || register_names_.contains(family) ? ~uint64_t{0} : number(word);
  }

  Tokens tokens_;
  DeviceMemory& memory_;
  Module module_;
  Kernel* kernel_ = nullptr;
  std::map<std::string_view, uint64_t> symbols_;
  std::map<std::string_view, int> registers_;
  std::set<std::string_view> register_names_;
  std::map<std::string_view, int> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;
};

}  // namespace

Module load_module(std::string_view ptx, DeviceMemory& memory) { return Parser(ptx, memory).parse(); }

}  // namespace fusewright::emulator
