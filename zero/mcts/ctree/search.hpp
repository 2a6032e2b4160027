// The one search loop: select leaves, take the model's answer, back it up.
//
// A rule is a class with these members, t being the number of a tree in the batch:
//   start(t, logits, random)   prepares a root; the only place with randomness
//   next(t, waiting)           the node at which the next simulation ends. `waiting` says that leaves of
//                              this tree are still unanswered; kNone then puts the simulation off
//   choose(node)               below the root: the child to enter next, or kNone for the untried action
//   conclude(t, policy)        writes the root's policy and returns its action
//   leaves_per_call()
//
// A choice depends only on a node and its children, which change only when a return passes through them.
// So choices are made during the backup, and no simulation has to walk down the tree.
#pragma once

#include <stdexcept>
#include <string>

#include "tree.hpp"

namespace zero {

// A model's output for some rows. `legal` and `chance` may be null; for roots, `reward` and `discount` are.
struct Answer {
    const float *reward, *discount, *logits, *value;
    const uint8_t *legal, *chance;
};

struct Outputs {
    int64_t *action, *visits;
    float *policy, *value, *q;
};

// The part of the search that is the same for every rule, and the interface that Cython sees.
class Search {
public:
    Search(Index roots, Index actions, Index simulations) : tree_(roots, actions, simulations) {}
    virtual ~Search() = default;

    // These two also select the next leaves. Without `seeds`, each root gets its own stream of `seed`.
    virtual void plant(const Answer& roots, uint64_t seed, const uint64_t* seeds) = 0;
    virtual void expand(const Answer& leaves) = 0;
    virtual void finish(const Outputs& out) = 0;

    // The number of selected leaves; 0 when the search is over.
    Index waiting() const { return static_cast<Index>(leaves_.size()); }

    // For each selected leaf: the row of its parent's state, and the action to take there.
    void describe_leaves(int64_t* rows, int64_t* actions) const {
        for (const Index leaf : leaves_) {
            *rows++ = tree_[tree_[leaf].parent].row;
            *actions++ = tree_[leaf].action;
        }
    }

    std::vector<Index> principal_line(Index t, Index first) const {
        Index node = tree_[tree_.root(t)].child;
        while (node != kNone && tree_[node].action != first) node = tree_[node].sibling;
        std::vector<Index> line;
        for (; node != kNone; node = tree_.most_visited_child(tree_[node]))
            line.push_back(tree_[node].action);
        return line;
    }

protected:
    // Checks the answer and writes it into the nodes of `leaves_`.
    void record(const Answer& answer, const char* source) {
        const Index count = waiting();
        check(answer, count, source);
        exponentiate(answer, count, source);
        for (Index k = 0; k < count; ++k) {
            Node& node = tree_[leaves_[k]];
            node.reward = answer.reward ? answer.reward[k] : 0;
            node.discount = answer.discount ? answer.discount[k] : 1;
            node.set_mean(node.estimate = answer.value[k]);
            node.chance = answer.chance && answer.chance[k];
            node.visits = 1;
            node.child = kNone;
            node.frontier = leaves_[k];
            node.row = rows_ + k;
            tree_.find_untried(node);
            if (node.untried == kNone) continue;
            const float scale = 1 / node.untried_mass;
            float* prior = tree_.priors(node.row);
            for (Index a = 0; a < tree_.actions; ++a) prior[a] *= scale;
            node.untried_prior *= scale;
            node.untried_mass = 1;
        }
        rows_ += count;
    }

    Tree tree_;
    std::vector<Index> leaves_;  // the nodes that wait for the model, tree by tree

private:
    [[noreturn]] static void refuse(const char* source, const char* fault, size_t row) {
        throw std::invalid_argument(source + std::string(fault) + " (row " + std::to_string(row) + ")");
    }

    // The first pass has no exit, so that it vectorises.
    template <class Valid>
    static void require(const float* x, Index rows, Index width, Valid valid, const char* source,
                        const char* fault) {
        if (!x) return;
        const size_t size = static_cast<size_t>(rows) * width;
        int invalid = 0;
        for (size_t i = 0; i < size; ++i) invalid |= !valid(x[i]);
        if (invalid) refuse(source, fault, (std::find_if_not(x, x + size, valid) - x) / width);
    }

    void check(const Answer& answer, Index count, const char* source) const {
        const auto finite = [](float x) { return std::fabs(x) < kInfinity; };
        const auto within_one = [](float x) { return std::fabs(x) <= 1; };
        const auto below_infinity = [](float x) { return x < kInfinity; };
        require(answer.reward, count, 1, finite, source, ".reward is NaN or infinite");
        require(answer.discount, count, 1, within_one, source, ".discount is NaN or outside [-1, 1]");
        require(answer.value, count, 1, finite, source, ".value is NaN or infinite");
        require(answer.logits, count, tree_.actions, below_infinity, source, ".logits holds NaN or +inf");
    }

    // Fills the next rows with exp(logit - largest legal logit): above 0 if legal, and 0 if not.
    void exponentiate(const Answer& answer, Index count, const char* source) {
        const Index actions = tree_.actions;
        const size_t size = static_cast<size_t>(count) * actions;
        float* const out = tree_.priors(rows_);
        const float* logits = answer.logits;
        if (const uint8_t* legal = answer.legal) {
            for (size_t i = 0; i < size; ++i) {
                const float logit = logits[i];
                out[i] = legal[i] ? logit : -kInfinity;
            }
            logits = out;
        }
        for (Index k = 0; k < count; ++k) {
            const float* from = logits + static_cast<size_t>(k) * actions;
            float* to = out + static_cast<size_t>(k) * actions;
            float top = -kInfinity;
            for (Index a = 0; a < actions; ++a) top = std::max(top, from[a]);
            if (top == -kInfinity) {
                if (!answer.discount || answer.discount[k] != 0)
                    refuse(source, " has no legal action with a finite logit, yet is not terminal", k);
                top = 0;
            }
            for (Index a = 0; a < actions; ++a) to[a] = from[a] - top;
        }
        for (size_t i = 0; i < size; ++i) {
            const float weight = exp_negative(out[i]);
            out[i] = out[i] == -kInfinity ? 0 : weight;
        }
    }

    Index rows_ = 0;
};

template <class Rule>
class SearchWith final : public Search {
public:
    SearchWith(Index roots, Index actions, Index simulations, const typename Rule::Settings& settings)
        : Search(roots, actions, simulations), rule_(tree_, settings), spent_(roots) {}

    void plant(const Answer& roots, uint64_t seed, const uint64_t* seeds) override {
        leaves_.resize(tree_.roots);
        for (Index t = 0; t < tree_.roots; ++t) leaves_[t] = tree_.root(t);
        record(roots, "Root");
        leaves_.clear();
        for (Index t = 0; t < tree_.roots; ++t) {
            tree_[tree_.root(t)].parent = kNone;
            Random random = seeds ? Random(seeds[t], 0) : Random(seed, t);
            rule_.start(t, roots.logits + static_cast<size_t>(t) * tree_.actions, random);
            select(t);
        }
    }

    // A model call leaves the trees cold in the cache, so each is backed up and searched on in one go.
    void expand(const Answer& answer) override {
        record(answer, "Step");
        answered_.swap(leaves_);
        leaves_.clear();
        for (auto leaf = answered_.begin(); leaf != answered_.end();) {
            const Index t = tree_.tree_of(*leaf);
            for (; leaf != answered_.end() && *leaf < tree_.root(t + 1); ++leaf) back_up(*leaf);
            select(t);
        }
    }

    void finish(const Outputs& out) override {
        for (Index t = 0; t < tree_.roots; ++t) {
            const size_t row = static_cast<size_t>(t) * tree_.actions;
            const Node& root = tree_[tree_.root(t)];
            out.action[t] = rule_.conclude(t, out.policy + row);
            out.value[t] = static_cast<float>(root.mean);
            std::fill_n(out.visits + row, tree_.actions, 0);
            std::fill_n(out.q + row, tree_.actions, static_cast<float>(tree_.children(root).mixed_value));
            for (Index c = root.child; c != kNone; c = tree_[c].sibling) {
                out.visits[row + tree_[c].action] = tree_[c].visits;
                out.q[row + tree_[c].action] = static_cast<float>(tree_[c].q);
            }
        }
    }

private:
    // Adds at least one leaf, unless the tree's simulations run out first.
    void select(Index t) {
        Index waiting = 0;
        while (waiting < rule_.leaves_per_call() && spent_[t] < tree_.simulations) {
            const Index end = rule_.next(t, waiting > 0);
            if (end == kNone) return;
            ++spent_[t];
            if (tree_[end].visits == 0) {
                leaves_.push_back(end);
                ++waiting;
            } else {  // terminal: its return is known without the model
                ++tree_[end].visits;
                back_up(end);
            }
        }
    }

    void back_up(Index leaf) {
        double gain = tree_[leaf].q;
        for (Index index = tree_[leaf].parent;;) {
            Node& node = tree_[index];
            node.set_mean(node.mean + (gain - node.mean) * tree_.reciprocal(++node.visits));
            if (node.parent == kNone) return;
            const Index chosen = node.chance ? tree_.next_outcome(node) : rule_.choose(node);
            node.frontier = index;  // and stays so if the untried action is chosen
            node.frontier = tree_[pick(chosen == kNone, index, chosen)].frontier;
            gain = node.reward + node.discount * gain;
            index = node.parent;
        }
    }

    Rule rule_;
    std::vector<Index> spent_;     // simulations begun in each tree
    std::vector<Index> answered_;  // scratch
};

}  // namespace zero
