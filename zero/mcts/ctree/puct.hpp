// The PUCT rule: the same upper confidence score at every node, and Dirichlet noise in the root's prior.
#pragma once

#include "tree.hpp"

namespace zero {

struct PuctSettings {
    double noise, concentration, min_q_range;
};

class Puct {
public:
    using Settings = PuctSettings;

    Puct(Tree& tree, const Settings& settings)
        : tree_(tree), settings_(settings), min_q_range_(usable_range(settings.min_q_range)),
          exploration_(static_cast<size_t>(tree.simulations) + 2), shares_(tree.actions) {
        for (size_t visits = 0; visits < exploration_.size(); ++visits) {
            const double n = static_cast<double>(visits);
            exploration_[visits] = std::sqrt(n) * (kInitial + std::log((n + kBase + 1) / kBase));
        }
    }

    Index leaves_per_call() const { return 1; }

    void start(Index t, const float*, Random& random) {
        if (settings_.noise == 0) return;
        float* prior = tree_.priors(t);
        for (Index a = 0; a < tree_.actions; ++a)
            shares_[a] = prior[a] > 0 ? random.log_gamma(settings_.concentration) : -kInfinity;
        const double top = *std::max_element(shares_.begin(), shares_.end());
        double total = 0;
        for (double& share : shares_) total += share = std::exp(share - top);
        for (Index a = 0; a < tree_.actions; ++a) {
            if (prior[a] == 0) continue;
            const double mixed = (1 - settings_.noise) * prior[a] + settings_.noise * shares_[a] / total;
            // A prior of 0 would make the action illegal.
            prior[a] = std::max(static_cast<float>(mixed), std::numeric_limits<float>::min());
        }
        tree_.find_untried(tree_[tree_.root(t)]);
    }

    Index next(Index t, bool) {
        const Index root = tree_.root(t), child = choose(tree_[root]);
        return child == kNone ? tree_.sprout_likeliest(t, root) : tree_.descend(t, child);
    }

    Index choose(const Node& node) const {
        double lowest = node.mean, highest = node.mean;
        for (Index c = node.child; c != kNone; c = tree_[c].sibling) {
            lowest = std::min(lowest, tree_[c].q);
            highest = std::max(highest, tree_[c].q);
        }
        // Every score is multiplied by the range, which spares dividing q by it.
        const double exploration = exploration_[node.visits] * std::max(highest - lowest, min_q_range_);
        Best best{node.untried != kNone ? node.untried_prior * exploration : -kInfinity};
        for (Index c = node.child; c != kNone; c = tree_[c].sibling) {
            const Node& child = tree_[c];
            const double bonus = child.prior * tree_.reciprocal(1 + child.visits) * exploration;
            best.offer((child.q - lowest) + bonus, c);
        }
        return best.index;
    }

    Index conclude(Index t, float* policy) const {
        const Node& root = tree_[tree_.root(t)];
        const double total = tree_.simulations;
        std::fill_n(policy, tree_.actions, 0.0f);
        for (Index c = root.child; c != kNone; c = tree_[c].sibling)
            policy[tree_[c].action] = static_cast<float>(tree_[c].visits / total);
        return tree_[tree_.most_visited_child(root)].action;
    }

private:
    static constexpr double kInitial = 1.25, kBase = 19652;

    Tree& tree_;
    const Settings settings_;
    const double min_q_range_;
    std::vector<double> exploration_;  // by a node's visit count
    std::vector<double> shares_;       // scratch
};

}  // namespace zero
