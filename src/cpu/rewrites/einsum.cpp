// Spells Einsum as sums, transpositions and products, two operands at a time.
#include "cpu/rewrites/building.h"
#include "ops/linalg/equation.h"

namespace ferrule::cpu {
namespace {

struct Term {
  EdgePtr edge;
  Labels labels;
};

Labelling labelling_of(const Node& node) {
  std::vector<size_t> ranks;
  for (const EdgePtr& input : node.inputs()) ranks.push_back(rank_of(input).value());
  return Equation(node.attributes.get<std::string>("equation"), ranks.size()).label(ranks);
}

Ints places_of(const Labels& wanted, const Labels& labels) {
  Ints places;
  for (const char label : wanted) places.push_back(static_cast<int64_t>(labels.find(label)));
  return places;
}

class Speller {
 public:
  explicit Speller(const Builder& add) : add_(add) {}

  // Sums over the labels that are not needed.
  Term reduced(const Term& term, const Labels& needed) const {
    const Labels summed = select_labels(term.labels, needed, false);
    if (summed.empty()) return term;
    return {add("ReduceSum", {term.edge, integers_edge(places_of(summed, term.labels))}, {{"keepdims", int64_t{0}}}),
            select_labels(term.labels, needed)};
  }

  // Gives the term these axes. Those that it lacks have size 1.
  EdgePtr arranged(const Term& term, const Labels& labels) const {
    const Ints perm = places_of(select_labels(labels, term.labels), term.labels);
    const Ints added = places_of(select_labels(labels, term.labels, false), labels);
    const EdgePtr edge = std::ranges::is_sorted(perm) ? term.edge : add("Transpose", {term.edge}, {{"perm", perm}});
    return added.empty() ? edge : add("Unsqueeze", {edge, integers_edge(added)});
  }

  Term multiplied(Term a, Term b, const Labels& needed) const {
    // Only the right side of a MatMul is packed at load.
    if (a.edge->is_constant() && !b.edge->is_constant()) std::swap(a, b);
    a = reduced(a, needed + b.labels);
    b = reduced(b, needed + a.labels);
    const Labels shared = select_labels(a.labels, b.labels);
    const Labels depth = select_labels(shared, needed, false);
    if (depth.empty()) {
      const Labels labels = select_labels(needed, a.labels + b.labels);
      return {add("Mul", {arranged(a, labels), arranged(b, labels)}), labels};
    }
    for (const char label : depth) {
      // Einsum broadcasts a summed axis of size 1, and MatMul does not.
      if (surely_equal(dim_of(a, label), dim_of(b, label))) continue;
      a.edge = stretched(a, label, size_of(b, label));
      b.edge = stretched(b, label, size_of(a, label));
    }
    const Labels batch = select_labels(needed, shared);
    const Labels rows = select_labels(a.labels, shared, false);
    const Labels columns = select_labels(b.labels, shared, false);
    const Term stack{add("MatMul", {as_matrices(a, batch, rows, depth), right_side(b, batch, depth, columns)}), batch};
    const Labels labels = batch + rows + columns;
    if (rows.size() == 1 && columns.size() == 1) return {stack.edge, labels};
    std::vector<EdgePtr> sizes;
    for (const char label : labels) {
      sizes.push_back(size_of(has_label(batch, label) ? stack : has_label(rows, label) ? a : b, label));
    }
    return {reshaped(stack.edge, sizes), labels};
  }

 private:
  EdgePtr add(std::string_view type, const std::vector<EdgePtr>& inputs, Attributes attributes = {}) const {
    return folded(add_(type, inputs, std::move(attributes)));
  }

  static Dim dim_of(const Term& term, char label) {
    return term.edge->fact.dims ? term.edge->fact.dims->at(term.labels.find(label)) : Dim();
  }

  // As a list of one.
  EdgePtr size_of(const Term& term, char label) const {
    if (const Dim size = dim_of(term, label); size.is_number()) return integers_edge({size.number()});
    const auto axis = static_cast<int64_t>(term.labels.find(label));
    return add_("Shape", {term.edge}, {{"start", axis}, {"end", axis + 1}});
  }

  EdgePtr joined(const std::vector<EdgePtr>& sizes) const {
    return sizes.empty() ? integers_edge({}) : add("Concat", sizes, {{"axis", int64_t{0}}});
  }

  EdgePtr reshaped(const EdgePtr& edge, const std::vector<EdgePtr>& sizes) const {
    return add("Reshape", {edge, joined(sizes)}, {{"allowzero", int64_t{1}}});
  }

  EdgePtr stretched(const Term& term, char label, const EdgePtr& size) const {
    if (const Dim own = dim_of(term, label); own.is_number() && !own.is(1)) return term.edge;
    std::vector sizes(term.labels.size(), integers_edge({1}));
    sizes[term.labels.find(label)] = size;
    return add("Expand", {term.edge, joined(sizes)});
  }

  EdgePtr as_matrices(const Term& term, const Labels& batch, const Labels& down, const Labels& across) const {
    EdgePtr edge = arranged(term, batch + down + across);
    if (down.size() == 1 && across.size() == 1) return edge;
    std::vector<EdgePtr> sizes;
    for (const char label : batch) sizes.push_back(size_of(term, label));
    for (const Labels& side : {down, across}) {
      EdgePtr size = integers_edge({1});
      for (const char label : side) size = add("Mul", {size, size_of(term, label)});
      sizes.push_back(size);
    }
    return reshaped(edge, sizes);
  }

  // A Transpose just before the MatMul costs nothing, and one before a Reshape is a copy.
  EdgePtr right_side(const Term& term, const Labels& batch, const Labels& depth, const Labels& columns) const {
    if (columns.empty() || depth.size() + columns.size() == 2 || term.labels != batch + columns + depth) {
      return as_matrices(term, batch, depth, columns);
    }
    return arranged({as_matrices(term, batch, columns, depth), batch + columns.front() + depth.front()},
                    batch + depth.front() + columns.front());
  }

  const Builder& add_;
};

bool is_einsum(const Node& node) {
  return node.is("Einsum");
}

bool can_spell(Match& match) {
  using enum DType;
  const Node& node = *match.root;
  if (!DTypeSet{Float32, Float64, Int32, Int64}.contains(node.output()->fact.dtype)) {
    return match.decline("its type has no matrix product");
  }
  const auto has_rank = [](const EdgePtr& edge) { return rank_of(edge).has_value(); };
  if (!has_rank(node.output()) || !std::ranges::all_of(node.inputs(), has_rank)) {
    return match.decline("the ranks of its operands are not known");
  }
  Labels all;
  for (const Labels& labels : labelling_of(node).inputs) {
    if (select_labels(labels, labels) != labels) return match.decline("it takes a diagonal");
    all += select_labels(labels, all, false);
  }
  return all.size() + 2 <= Shape::kMaxRank || match.decline("it has more labels than a tensor has axes");
}

EdgePtr spell(const Match& match, const Builder& add) {
  const auto [inputs, output] = labelling_of(*match.root);
  const Speller speller(add);
  Term result{match.root->input(0), inputs[0]};
  for (size_t next = 1; next < inputs.size(); ++next) {
    Labels needed = output;
    for (size_t later = next + 1; later < inputs.size(); ++later) needed += select_labels(inputs[later], needed, false);
    result = speller.multiplied(result, {match.root->input(next), inputs[next]}, needed);
  }
  return speller.arranged(speller.reduced(result, output), output);
}

}  // namespace

Rewrites einsum_rewrites() {
  return {{op_where(is_einsum, {}), can_spell, spell, "Einsum as products"}};
}

}  // namespace ferrule::cpu
