// A load that is forwarded through a memcpy from a select of two temporaries must stay before their lifetime.end.
#include <algorithm>
#include <cstdio>

struct Record {
    long fields[32];
    bool operator<(const Record &other) const { return fields[0] < other.fields[0]; }
};

__attribute__((noinline)) Record make_record(long first_value) {
    Record record;
    for (int index = 0; index < 32; index++) record.fields[index] = first_value + index;
    return record;
}

__attribute__((noinline)) long sum_fields(long left_key, long right_key, int index) {
    Record largest = std::max(make_record(left_key), make_record(right_key));
    long weights[32] = {1, 2, 3};
    long counts[32] = {};
    counts[index] = 5;
    return largest.fields[1] + weights[index] + counts[index ^ 1];
}

int main() {
    volatile long low_key = 100, high_key = 200;
    volatile int index = 1;
    long first_sum = sum_fields(low_key, high_key, index), second_sum = sum_fields(high_key, low_key, index);
    std::printf("%ld %ld\n", first_sum, second_sum);
    return first_sum != 203 || second_sum != 203;
}
