// The storage of a batch of search trees. It knows no selection rule.
//
// A rule scores a node's untried actions by their prior alone, so only the likeliest of them can be chosen
// next. A node therefore lists just its visited children and that one action, and choosing costs the same
// with 4 actions as with 400.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "numerics.hpp"

namespace zero {

using Index = int32_t;
constexpr Index kNone = -1;

// `condition ? a : b` without a jump. Which score is higher is hard to predict, and known only late.
inline Index pick(bool condition, Index a, Index b) { return b ^ ((a ^ b) & -static_cast<Index>(condition)); }

// The highest of the scores offered; on a tie the later, which among children is the older.
struct Best {
    double score;
    Index index = kNone;

    void offer(double other_score, Index other) {
        index = pick(other_score >= score, other, index);
        score = std::max(score, other_score);
    }
};

// A state, with the edge that leads to it.
struct Node {
    double mean;     // of the estimate and of every return backed up through here
    double q;        // reward + discount x mean
    float estimate;  // the model's value
    float reward, discount, prior;
    Index action;
    Index visits;  // 0 until the model has answered
    Index parent, child, sibling;  // children are linked from the newest to the oldest
    Index frontier;  // where a descent from here ends: a terminal node, or one whose untried action is chosen
    Index row;       // of this node's priors and state, which are stored in order of arrival
    Index untried;   // the likeliest legal action without a child, or kNone
    float untried_prior, untried_mass;  // its prior, and that of all such actions together
    bool chance;                        // its actions are outcomes, and their priors are probabilities

    void set_mean(double value) { q = reward + discount * (mean = value); }
    bool terminal() const { return discount == 0; }
};

// A summary of a node's children.
struct Children {
    Index count = 0, visits = 0, most_visits = 0;
    double lowest_q = kInfinity, highest_q = -kInfinity;
    double mixed_value;  // stands in for the q of an unvisited action
};

class Tree {
public:
    const Index roots, actions, simulations;

    // The arrays are left uninitialised: a node or row is written whole before it is read.
    Tree(Index roots, Index actions, Index simulations)
        : roots(roots), actions(actions), simulations(simulations),
          nodes_(new Node[capacity()]), priors_(new float[capacity() * actions]), sizes_(roots, 1),
          reciprocals_(static_cast<size_t>(simulations) + 2) {
        for (size_t n = 1; n < reciprocals_.size(); ++n) reciprocals_[n] = 1 / static_cast<double>(n);
    }

    Node& operator[](Index node) { return nodes_[node]; }
    const Node& operator[](Index node) const { return nodes_[node]; }

    // Each tree's nodes lie together, its root first.
    Index root(Index tree) const { return tree * (simulations + 1); }
    Index tree_of(Index node) const { return node / (simulations + 1); }

    // 1 / n for n up to simulations + 1. Divisions would be the slowest part of a backup.
    double reciprocal(Index n) const { return reciprocals_[n]; }

    // The priors of a node's untried actions; 0 for the illegal ones and for those that have a child.
    float* priors(Index row) { return priors_.get() + static_cast<size_t>(row) * actions; }

    // Adds the node that `action` leads to, for the model to fill in.
    Index sprout(Index tree, Index parent, Index action) {
        const Index index = root(tree) + sizes_[tree]++;
        Node &node = nodes_[index], &above = nodes_[parent];
        float& prior = priors(above.row)[action];
        node.prior = prior;
        prior = 0;
        node.action = action;
        node.visits = 0;
        node.parent = parent;
        node.sibling = above.child;
        above.child = index;
        return index;
    }

    Index sprout_likeliest(Index tree, Index parent) {
        const Index index = sprout(tree, parent, nodes_[parent].untried);
        find_untried(nodes_[parent]);
        return index;
    }

    // The node that the next simulation through `node` ends at: a new one, or a terminal one.
    Index descend(Index tree, Index node) {
        const Index frontier = nodes_[node].frontier;
        return nodes_[frontier].terminal() ? frontier : sprout_likeliest(tree, frontier);
    }

    void find_untried(Node& node) {
        const float* prior = priors(node.row);
        float best = 0, mass = 0;
        Index action = kNone;
        for (Index a = 0; a < actions; ++a) {
            action = prior[a] > best ? a : action;
            best = std::max(best, prior[a]);
            mass += prior[a];
        }
        node.untried = action;
        node.untried_prior = best;
        node.untried_mass = mass;
    }

    // The node must have a child.
    Children children(const Node& node) const {
        Children all;
        double mass = 0, weighted = 0;
        for (Index c = node.child; c != kNone; c = nodes_[c].sibling) {
            const Node& child = nodes_[c];
            const double q = child.q;
            all.count += 1;
            all.most_visits = std::max(all.most_visits, child.visits);
            all.lowest_q = std::min(all.lowest_q, q);
            all.highest_q = std::max(all.highest_q, q);
            mass += child.prior;
            weighted += child.prior * q;
        }
        all.visits = node.visits - 1;
        all.mixed_value = (node.estimate * mass + all.visits * weighted) / (node.visits * mass);
        return all;
    }

    // At a chance node: the child furthest behind its probability, or kNone for the untried outcome. Visits then
    // follow the probabilities more closely than random draws would (Antonoglou et al. 2022).
    Index next_outcome(const Node& node) const {
        Best best{node.untried != kNone ? node.untried_prior : -kInfinity};
        for (Index c = node.child; c != kNone; c = nodes_[c].sibling)
            best.offer(nodes_[c].prior * reciprocal(1 + nodes_[c].visits), c);
        return best.index;
    }

    // Ties go to the higher q, then to the older child. kNone at a leaf.
    Index most_visited_child(const Node& node) const {
        Index best = node.child;
        for (Index c = node.child; c != kNone; c = nodes_[c].sibling) {
            const Node &a = nodes_[c], &b = nodes_[best];
            if (a.visits > b.visits || (a.visits == b.visits && a.q >= b.q)) best = c;
        }
        return best;
    }

private:
    size_t capacity() const { return static_cast<size_t>(roots) * (simulations + 1); }

    std::unique_ptr<Node[]> nodes_;
    std::unique_ptr<float[]> priors_;
    std::vector<Index> sizes_;
    std::vector<double> reciprocals_;
};

// Beyond these bounds, scores would overflow.
inline double usable_range(double min_q_range) { return std::clamp(min_q_range, 1e-200, 1e200); }

}  // namespace zero
