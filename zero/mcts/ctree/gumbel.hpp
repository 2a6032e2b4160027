// The Gumbel rule: sequential halving at the root; below it, visits that track the improved policy.
#pragma once

#include "tree.hpp"

namespace zero {

struct GumbelSettings {
    Index max_considered, leaves_per_call;
    double noise, min_q_range;
};

class Gumbel {
public:
    using Settings = GumbelSettings;

    Gumbel(Tree& tree, const Settings& settings)
        : tree_(tree), settings_(settings), min_q_range_(usable_range(settings.min_q_range)),
          logits_(static_cast<size_t>(tree.roots) * tree.actions), contenders_(logits_.size()),
          halvings_(tree.roots), weights_(tree.actions), scores_(tree.actions) {}

    Index leaves_per_call() const { return settings_.leaves_per_call; }

    void start(Index t, const float* logits, Random& random) {
        const float* prior = tree_.priors(t);
        float* kept = &logits_[offset(t)];
        Contender* contenders = &contenders_[offset(t)];
        Index legal = 0;
        float top = -kInfinity;
        for (Index a = 0; a < tree_.actions; ++a) {
            kept[a] = prior[a] > 0 ? logits[a] : -kInfinity;
            top = std::max(top, kept[a]);
        }
        for (Index a = 0; a < tree_.actions; ++a) {
            if (kept[a] == -kInfinity) continue;
            const double noise = settings_.noise > 0 ? settings_.noise * random.gumbel() : 0;
            const double drawn = (static_cast<double>(kept[a]) - top) + noise;
            contenders[legal++] = {drawn, drawn, a, kNone};
        }
        Halving& h = halvings_[t];
        h.alive = legal;
        h.width = std::min(settings_.max_considered, legal);
        while ((int64_t{1} << h.phases) < h.width) ++h.phases;
        h.rounds_left = rounds(h);
    }

    Index next(Index t, bool waiting) {
        Halving& h = halvings_[t];
        if (h.visited == h.width) {
            if (waiting) return kNone;
            begin_round(h);
        }
        if (h.visited == h.ranked) rank(t, h);
        Contender& contender = contenders_[offset(t) + h.visited++];
        if (contender.node != kNone) return tree_.descend(t, contender.node);
        return contender.node = tree_.sprout(t, tree_.root(t), contender.action);
    }

    // argmax of improved policy - visits / (1 + N). The policy is left unnormalised and the visits scaled.
    Index choose(const Node& node) {
        const Children all = tree_.children(node);
        const Sigma sigma = sigma_of(all);
        const bool open = node.untried != kNone;
        const double top = sigma(open ? std::max(all.highest_q, all.mixed_value) : all.highest_q);
        const auto boost = [&](double q) { return double{exp_negative(static_cast<float>(sigma(q) - top))}; };

        const double untried_boost = open ? boost(all.mixed_value) : 0;
        double total = node.untried_mass * untried_boost;
        double* weight = weights_.data();
        for (Index c = node.child; c != kNone; c = tree_[c].sibling)
            total += *weight++ = tree_[c].prior * boost(tree_[c].q);

        const double per_visit = total * tree_.reciprocal(node.visits);
        Best best{open ? node.untried_prior * untried_boost : -kInfinity};
        weight = weights_.data();
        for (Index c = node.child; c != kNone; c = tree_[c].sibling)
            best.offer(*weight++ - tree_[c].visits * per_visit, c);
        return best.index;
    }

    Index conclude(Index t, float* policy) {
        const Node& root = tree_[tree_.root(t)];
        const Children all = tree_.children(root);
        const Sigma sigma = sigma_of(all);

        const float* logits = &logits_[offset(t)];
        const double likeliest = *std::max_element(logits, logits + tree_.actions);
        for (Index a = 0; a < tree_.actions; ++a)
            scores_[a] = (logits[a] - likeliest) + sigma(all.mixed_value);
        for (Index c = root.child; c != kNone; c = tree_[c].sibling)
            scores_[tree_[c].action] = (logits[tree_[c].action] - likeliest) + sigma(tree_[c].q);
        const double top = *std::max_element(scores_.begin(), scores_.end());
        double total = 0;
        for (double& score : scores_) total += score = std::exp(score - top);
        for (Index a = 0; a < tree_.actions; ++a) policy[a] = static_cast<float>(scores_[a] / total);

        // Those visited in the last round are the most visited.
        Contender *first = &contenders_[offset(t)], *last = first + halvings_[t].visited;
        rescore(first, last, sigma);
        return std::min_element(first, last, Better())->action;
    }

private:
    static constexpr double kVisitOffset = 50, kValueScale = 0.1;

    // What a q adds to its action's logit, at one node.
    struct Sigma {
        double lowest, slope;

        double operator()(double q) const { return (q - lowest) * slope; }
    };

    struct Contender {
        double drawn;  // gumbel + logit
        double score;  // the same plus sigma, as of the last ranking
        Index action, node;
    };

    struct Better {
        bool operator()(const Contender& a, const Contender& b) const {
            return a.score > b.score || (a.score == b.score && a.action < b.action);
        }
    };

    // One root's progress. Of its contenders, the first `alive` took part in every full round. This round
    // visits `width` of them; the first `ranked` have been picked, and the first `visited` sent off.
    struct Halving {
        Index alive = 0, width = 0, ranked = 0, visited = 0;
        Index phases = 0, rounds_left = 0;
        Index budget_spent = 0;  // by the full rounds
    };

    size_t offset(Index t) const { return static_cast<size_t>(t) * tree_.actions; }

    Index rounds(const Halving& h) const {
        return std::max(1, tree_.simulations / std::max(1, h.phases) / h.width);
    }

    void begin_round(Halving& h) const {
        h.budget_spent += h.width;
        h.alive = h.width;
        h.ranked = h.visited = 0;
        if (--h.rounds_left > 0) return;
        if (h.width > 2) h.width = std::max(2, h.width / 2);
        h.rounds_left = rounds(h);
    }

    // Moves the contenders to visit next to the front. With one leaf per call, each pick sees the answer
    // to the one before; with more, a round is picked at once, so the result is the same for any number.
    void rank(Index t, Halving& h) {
        const Index affordable = std::min(h.width, tree_.simulations - h.budget_spent);
        Contender* contenders = &contenders_[offset(t)];
        Contender *first = contenders + h.ranked, *last = contenders + h.alive;
        h.ranked = affordable;
        if (affordable == h.alive) return;  // all get a visit, and in separate subtrees any order will do
        if (h.budget_spent > 0) {           // before that they are all unvisited, and share one sigma
            rescore(first, last, sigma_of(tree_.children(tree_[tree_.root(t)])));
            if (settings_.leaves_per_call == 1) h.ranked = h.visited + 1;
        }
        if (h.ranked == h.visited + 1)
            std::iter_swap(first, std::min_element(first, last, Better()));
        else if (2 * h.ranked >= h.alive)
            std::sort(first, last, Better());  // quicker than a heap when most are kept
        else
            std::partial_sort(first, contenders + h.ranked, last, Better());
    }

    void rescore(Contender* first, Contender* last, const Sigma& sigma) const {
        for (; first != last; ++first) first->score = first->drawn + sigma(tree_[first->node].q);
    }

    Sigma sigma_of(const Children& all) const {
        const bool complete = all.count == tree_.actions;
        const double lowest = complete ? all.lowest_q : std::min(all.lowest_q, all.mixed_value);
        const double highest = complete ? all.highest_q : std::max(all.highest_q, all.mixed_value);
        const double scale = (kVisitOffset + all.most_visits) * kValueScale;
        return {lowest, scale / std::max(highest - lowest, min_q_range_)};
    }

    Tree& tree_;
    const Settings settings_;
    const double min_q_range_;
    std::vector<float> logits_;          // [roots, actions], -inf where illegal
    std::vector<Contender> contenders_;  // [roots, actions]
    std::vector<Halving> halvings_;
    std::vector<double> weights_, scores_;  // scratch
};

}  // namespace zero
