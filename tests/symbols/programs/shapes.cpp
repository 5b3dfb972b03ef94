// C++ functions with and without linkage names, inlined and not.
#include <algorithm>
#include <string>
#include <vector>

static volatile int input = 3;

namespace shapes {
namespace {
inline __attribute__((always_inline)) int hidden(int value) {
    return value * input + 1;
}
} // namespace

template <typename Number> class box {
    Number side;

  public:
    __attribute__((noinline)) explicit box(Number length) : side(length + input) {}
    __attribute__((always_inline)) Number area() const {
        return side * side * input;
    }
};

__attribute__((noinline)) int scale(int value) {
    return hidden(value) + box<int>(value).area();
}

__attribute__((noinline)) double scale(double value) {
    return value * input;
}

__attribute__((noinline)) std::string label(int value) {
    return std::to_string(value);
}

__attribute__((noinline)) int sorted(std::vector<int> &values, int bias) {
    auto weigh = [bias](int value) { return value * input + bias; };
    std::sort(values.begin(), values.end(), [](int a, int b) { return a * input < b; });
    return weigh(values[0]);
}
} // namespace shapes

int main(int count, char **) {
    std::vector<int> values(100, count);
    return shapes::scale(count) + shapes::scale(1.5 * count) + shapes::label(count).size() +
           shapes::sorted(values, count);
}
