// Allocates only through the standard library.
#include <list>
#include <vector>

std::vector<char> bytes;
std::list<long> numbers;

extern "C" __attribute__((noinline)) void by_vector() {
    bytes.reserve(1000);
    bytes.push_back(1);
}

extern "C" __attribute__((noinline)) void by_list() {
    for (long i = 0; i < 10; i++)
        numbers.push_back(i);
}

int main() {
    by_vector();
    by_list();
}
