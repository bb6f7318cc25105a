// Ops whose results are as long as their inputs' elements say.

#include <bit>
#include <cmath>
#include <limits>

#include "flow/host/rows.h"
#include "ops/real_range.h"
#include "primitives/elements.h"

namespace fusewright::flow {
namespace {

/// Calls `body.operator()<Word>()` with the unsigned type of that many bytes.
template <class Body>
decltype(auto) with_word(size_t bytes, const Body& body) {
  if (bytes == 1) return body.template operator()<uint8_t>();
  if (bytes == 2) return body.template operator()<uint16_t>();
  if (bytes == 4) return body.template operator()<uint32_t>();
  return body.template operator()<uint64_t>();
}

/// The first input, whose elements are to be compared.
const Tensor& comparable_input(const HostCall& call) {
  if (is_storage_type(call.tensor(0).type())) fail_unsupported("{} is not supported", name_of(call.tensor(0).type()));
  return call.tensor(0);
}

/// The coordinates of the elements that are not zero, one axis in each row.
template <class Word>
Tensor nonzero_coordinates(const HostCall& call, const Tensor& x) {
  // Zero has either sign.
  const Word mask = std::numeric_limits<Word>::max() >> (is_float(x.type()) ? 1 : 0);
  const std::span<const Word> words = x.as<Word>();
  const int64_t count = std::ranges::count_if(words, [mask](Word word) { return (word & mask) != 0; });
  const Shape& shape = x.shape();
  Tensor result = call.allocate(DType::Int64, {std::ssize(shape), count});
  if (result.elements() == 0) return result;

  const size_t last = shape.size() - 1;
  int64_t* const coordinates = result.as<int64_t>().data();
  int64_t* const columns = coordinates + last * count;
  Shape row(last);
  const Word* word = words.data();
  for (int64_t found = 0; found < count;) {
    const int64_t before = found;
    // Always storing, and moving on only past what is found, needs no branch on the data.
    for (int64_t column = 0; column < shape[last] && found < count; ++column) {
      columns[found] = column;
      found += (*word++ & mask) != 0 ? 1 : 0;
    }
    for (size_t axis = 0; axis < last; ++axis)
      std::fill_n(coordinates + axis * count + before, found - before, row[axis]);
    for (size_t axis = last; axis-- > 0;) {
      if (++row[axis] < shape[axis]) break;
      row[axis] = 0;
    }
  }
  return result;
}

HostFunction make_nonzero(HostNode& node) {
  node.require_at_most(1, 1);
  return [](HostCall& call) {
    const Tensor& x = comparable_input(call);
    call.give(0, slot_of(with_word(size_of(x.type()), [&]<class Word>() { return nonzero_coordinates<Word>(call, x); }),
                         bit(1)));
  };
}

/// The first input with one of its axes or, if the node names none, flattened.
struct AlongAxis {
  AlongAxis(const HostCall& call, std::optional<int64_t> given) : tensor(call.tensor(0)) {
    if (given) {
      axis = checked_axis(*given, static_cast<int>(tensor.shape().size()));
      free_axes = call.input(0).free_axes;
    } else {
      tensor = Tensor(tensor.type(), {tensor.elements()}, tensor.data());
    }
    rows = rows_along(tensor, axis);
  }

  /// The rows at these positions.
  Slot take(const HostCall& call, std::span<const int64_t> positions) const {
    Tensor result =
        call.allocate(tensor.type(), with_axis(without_axis(tensor.shape(), axis), axis, std::ssize(positions)));
    const int64_t piece = rows.piece_bytes;
    const auto gather = [&]<class Word>() {
      const int64_t words = piece / int64_t{sizeof(Word)};
      Word* to = result.as<Word>().data();
      for (int64_t outer = 0; outer < rows.outer; ++outer) {
        const Word* const from = tensor.as<Word>().data() + outer * rows.count * words;
        if (words == 1) {
          for (const int64_t position : positions) *to++ = from[position];
        } else {
          for (const int64_t position : positions) to = std::copy_n(from + position * words, words, to);
        }
      }
    };
    if (result.elements() > 0) with_word(size_of(tensor.type()), gather);
    return slot_of(std::move(result), free_axes | bit(axis));
  }

  Tensor tensor;
  size_t axis = 0;
  Bits free_axes = 0;
  Rows rows{};
};

std::optional<int64_t> optional_axis(HostNode& node) {
  const auto* const axis = node.find<int64_t>("axis");
  return axis != nullptr ? std::optional(*axis) : std::nullopt;
}

HostFunction make_compress(HostNode& node) {
  node.require_at_most(2, 1);
  return [axis = optional_axis(node)](HostCall& call) {
    const AlongAxis x(call, axis);
    const Tensor& condition = call.tensor(1);
    if (condition.type() != DType::Bool || condition.shape().size() != 1)
      fail("'condition' must be a vector of bool, but is {}", describe(condition));
    const Tensor used(DType::Bool, {std::min(condition.elements(), x.rows.count)}, condition.data());
    call.give(0, x.take(call, nonzero_coordinates<uint8_t>(call, used).as<int64_t>()));
  };
}

/// The rows of a tensor as things to tell apart and to sort. NaN is the greatest value, and equal to itself.
template <class Wide>
class ComparableRows {
 public:
  explicit ComparableRows(const AlongAxis& x) : count_(x.rows.count), elements_(x.tensor.elements()) {
    if (elements_.empty()) return;
    const int64_t piece = x.rows.piece_bytes / static_cast<int64_t>(size_of(x.tensor.type()));
    width_ = x.rows.outer * piece;
    const std::vector<Wide> given = prim::elements_of<Wide>(x.tensor);
    auto from = given.begin();
    for (int64_t outer = 0; outer < x.rows.outer; ++outer) {
      for (int64_t row = 0; row < count_; ++row, from += piece) {
        std::transform(from, from + piece, &elements_[row * width_ + outer * piece], ordered_bits);
      }
    }
  }

  /// The first of each kind, in order. `kinds` gets each row's place among those.
  Shape distinct(Shape& kinds) const {
    constexpr int64_t kFree = -1;
    Shape table(std::bit_ceil(static_cast<uint64_t>(2 * count_)), kFree);
    const size_t mask = table.size() - 1;
    Shape firsts;
    kinds.resize(count_);
    for (int64_t index = 0; index < count_; ++index) {
      const std::span<const uint64_t> words = row(index);
      size_t place =
          std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), words.size_bytes()}) & mask;
      while (table[place] != kFree && !std::ranges::equal(row(firsts[table[place]]), words)) place = (place + 1) & mask;
      if (table[place] == kFree) {
        table[place] = std::ssize(firsts);
        firsts.push_back(index);
      }
      kinds[index] = table[place];
    }
    return firsts;
  }

  void sort(Shape& rows) const {
    std::ranges::sort(rows,
                      [this](int64_t a, int64_t b) { return std::ranges::lexicographical_compare(row(a), row(b)); });
  }

 private:
  /// Bits that compare as the values do.
  static uint64_t ordered_bits(Wide value) {
    constexpr uint64_t kSign = uint64_t{1} << 63;
    if constexpr (std::is_floating_point_v<Wide>) {
      if (std::isnan(value)) return ~uint64_t{0};
      return value < 0 ? ~std::bit_cast<uint64_t>(value) : std::bit_cast<uint64_t>(value) | kSign;
    } else {
      return static_cast<uint64_t>(value) ^ (std::is_signed_v<Wide> ? kSign : 0);
    }
  }

  std::span<const uint64_t> row(int64_t index) const { return std::span(elements_).subspan(index * width_, width_); }

  int64_t count_;
  int64_t width_ = 0;
  std::vector<uint64_t> elements_;
};

template <class Wide>
void give_unique(HostCall& call, const AlongAxis& x, bool sorted) {
  const ComparableRows<Wide> rows(x);
  Shape kinds;
  Shape firsts = rows.distinct(kinds);
  if (sorted) {
    rows.sort(firsts);
    Shape places(firsts.size());
    for (int64_t place = 0; const int64_t first : firsts) places[kinds[first]] = place++;
    for (int64_t& kind : kinds) kind = places[kind];
  }
  Shape counts(firsts.size());
  for (const int64_t kind : kinds) ++counts[kind];

  call.give(0, x.take(call, firsts));
  for (size_t output = 1; const Shape* const list : {&firsts, &kinds, &counts}) {
    if (call.wants_output(output))
      call.give(output, slot_of(prim::tensor_of<int64_t>(DType::Int64, {std::ssize(*list)}, *list), bit(0)));
    ++output;
  }
}

HostFunction make_unique(HostNode& node) {
  node.require_at_most(1, 4);
  return [axis = optional_axis(node), sorted = node.flag("sorted", true)](HostCall& call) {
    const AlongAxis x(call, axis);
    prim::with_wide_type(comparable_input(call).type(), [&]<class Wide>() { give_unique<Wide>(call, x, sorted); });
  };
}

/// `start + index * delta`, computed in `Wide`.
template <class Wide>
Tensor progression(const HostCall& call, int64_t length, Wide start, Wide delta) {
  Tensor result = call.allocate(call.tensor(0).type(), {length});
  std::array<Wide, 256> piece;
  for (int64_t done = 0; done < length; done += std::ssize(piece)) {
    const std::span values = std::span(piece).first(std::min(std::ssize(piece), length - done));
    for (int64_t index = done; Wide& value : values) value = start + static_cast<Wide>(index++) * delta;
    prim::store_elements<Wide>(result.type(), prim::element_address(result, done), 1, values);
  }
  return result;
}

Tensor integer_range(const HostCall& call) {
  const int64_t delta = call.integer(2);
  if (delta == 0) fail("'delta' is zero");
  // Unsigned arithmetic holds any span, and wraps to the right elements.
  const auto [low, high] =
      delta > 0 ? std::pair(call.integer(0), call.integer(1)) : std::pair(call.integer(1), call.integer(0));
  const uint64_t step = delta > 0 ? static_cast<uint64_t>(delta) : -static_cast<uint64_t>(delta);
  const uint64_t length = low < high ? (static_cast<uint64_t>(high) - static_cast<uint64_t>(low) - 1) / step + 1 : 0;
  return progression<uint64_t>(call, static_cast<int64_t>(std::min<uint64_t>(length, INT64_MAX)), call.integer(0),
                               delta);
}

Tensor real_range(const HostCall& call) {
  const int64_t length = ops::real_range_length(call.tensor(0).type(), call.number(1) - call.number(0), call.number(2));
  return progression<double>(call, length, call.number(0), call.number(2));
}

/// Here a new length needs no code, even where the bounds are not whole.
HostFunction make_range(HostNode& /*node*/) {
  return [](HostCall& call) {
    const DType type = comparable_input(call).type();
    if (call.tensor(1).type() != type || call.tensor(2).type() != type) fail("the three inputs must have one type");
    call.give(0, slot_of(is_float(type) ? real_range(call) : integer_range(call), bit(0)));
  };
}

constexpr auto kOps = std::to_array<HostOp>({
    {"Compress", make_compress},
    {"NonZero", make_nonzero},
    {"Range", make_range, true},
    {"Unique", make_unique},
});

}  // namespace

std::span<const HostOp> selection_ops() { return kOps; }

}  // namespace fusewright::flow
