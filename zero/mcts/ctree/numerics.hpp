// Arithmetic and random numbers, written out so that they do not vary with the standard library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace zero {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// exp() of this is still a normal float after division by a thousand actions.
constexpr float kLowestExponent = -80.0f;

// exp(x) for x <= 0, within 3e-7 of it relatively, floored at exp(kLowestExponent).
// It has no branch and no call, so loops over it vectorise.
inline float exp_negative(float x) {
    constexpr float kRounder = 12582912.0f;  // adding 1.5 x 2^23 leaves the nearest integer in the low bits
    x = x > kLowestExponent ? x : kLowestExponent;
    const float rounded = x * 1.44269504f + kRounder;
    const float twos = rounded - kRounder;
    const float r = (x - twos * 0.693359375f) + twos * 2.12194440e-4f;  // ln 2 in two parts
    const float r2 = r * r;
    const float tail = (1.0f / 24 + r * (1.0f / 120)) + r2 * (1.0f / 720);
    const float series = (1.0f + r) + r2 * ((0.5f + r * (1.0f / 6)) + r2 * tail);
    uint32_t bits;
    std::memcpy(&bits, &rounded, sizeof bits);
    bits = (bits + 127) << 23;
    float power;
    std::memcpy(&power, &bits, sizeof power);
    return series * power;
}

// SplitMix64, with one stream for each pair of numbers.
class Random {
public:
    Random(uint64_t seed, uint64_t stream) : state_(scramble(scramble(seed + kGolden) + stream)) {}

    // Strictly between 0 and 1, so that its logarithm is finite and not 0.
    double uniform() {
        state_ += kGolden;
        return (static_cast<double>(static_cast<int64_t>(scramble(state_) >> 12)) + 0.5) * 0x1p-52;
    }

    double gumbel() { return -std::log(-std::log(uniform())); }

    double normal() {
        const double radius = std::sqrt(-2 * std::log(uniform()));
        return radius * std::cos(6.283185307179586 * uniform());
    }

    // The logarithm of a Gamma(shape) sample, since the sample itself underflows for small shapes.
    // Marsaglia and Tsang's method gives Gamma(shape + 1); the factor U^(1 / shape) lowers the shape.
    double log_gamma(double shape) {
        shape = std::clamp(shape, 1e-30, 1e12);  // keeps the arithmetic finite
        const double d = shape + 2.0 / 3, c = 1 / std::sqrt(9 * d);
        for (;;) {
            const double x = normal(), root = 1 + c * x;
            if (root <= 0) continue;
            const double v = root * root * root;
            if (std::log(uniform()) < 0.5 * x * x + d * (1 - v + std::log(v)))
                return std::log(d * v) + std::log(uniform()) / shape;
        }
    }

private:
    static constexpr uint64_t kGolden = 0x9E3779B97F4A7C15ull;

    static uint64_t scramble(uint64_t x) {
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
        x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
        return x ^ (x >> 31);
    }

    uint64_t state_;
};

}  // namespace zero
