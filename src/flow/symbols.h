#pragma once

#include <map>
#include <string>

#include "flow/slot.h"
#include "sizes/size_context.h"

namespace fusewright::flow {

/// Where a number that a stage's code depends on lies: on an axis of a variable, or among its elements.
struct Place {
  int variable;
  bool is_element;
  size_t index;

  auto operator<=>(const Place&) const = default;
};

/// An element of a type that sizes have, or else its bits.
int64_t element_number(const Tensor& tensor, size_t index);
/// Whether an element that a stage reads may be a symbol. A greater one stands for "to the end", or is absurd.
constexpr bool is_plausible_size(int64_t element) { return element > INT32_MIN && element < INT32_MAX; }

/// What the variants of one stage were compiled for.
class SizeHistory {
 public:
  /// Notes the value, and tells whether the place has ever had another.
  bool has_varied(const Place& place, int64_t value);
  /// Notes another variant, and tells how many there have been.
  int64_t count_variant() { return ++variants_; }

 private:
  int64_t variants_ = 0;
  std::map<Place, std::optional<int64_t>> only_values_;
};

/// Sorts the places of one variant into classes of equal value, each of which is static or shares one symbol. They
/// start out apart, and lowering is repeated until it finds no more equalities.
class SizeClasses {
 public:
  /// What is known of a place when it is first met.
  struct Start {
    bool is_static;
    std::string label;
    /// Places of one name and value start out together. That only saves passes: binding checks it, since names can lie.
    std::string name;
  };

  /// Forgets the symbols, but not the classes. The context must outlive the pass.
  void begin_pass(SizeContext& sizes);
  Dim dim(const Place& place, int64_t value, const Start& start);
  /// Applies the equalities that the pass has found. False if there is none.
  bool learn_equalities();
  /// The place of each symbol of the pass.
  const std::vector<Place>& symbols() const { return symbols_; }

 private:
  struct Member {
    Member* parent;  ///< Null for the leader of a class.
    bool is_static;
    std::string label;
    size_t age;
    std::optional<Dim> symbol;
  };
  Member& leader(const Place& place);

  std::map<Place, Member> members_;
  std::map<std::string, std::map<int64_t, Member*>> by_name_;
  SizeContext* sizes_ = nullptr;
  std::vector<Place> symbols_;
};

}  // namespace fusewright::flow
