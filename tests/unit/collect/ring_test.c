#include "wire/ring.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

enum { WRITERS = 3, RECORDS = 20000, LONGEST = 3000 };

static struct ring make_ring(void) {
    struct ring ring = {aligned_alloc(RING_HEADER_SIZE, RING_HEADER_SIZE + RING_MIN_CAPACITY),
                        RING_MIN_CAPACITY};
    memset(ring.header, 0, RING_HEADER_SIZE + ring.capacity);
    return ring;
}

struct writer {
    pthread_t thread;
    struct ring ring;
    int id;
    int64_t lost;
    atomic_bool done;
};

static void *write_records(void *argument) {
    struct writer *writer = argument;
    uint64_t seed = (uint64_t)writer->id;
    for (int i = 0; i < RECORDS; i++) {
        uint64_t size = random_below(&seed, LONGEST);
        struct ring_record *record = ring_reserve(&writer->ring, WIRE_SAMPLE, size);
        if (record) {
            record->tid = writer->id;
            record->time_ns = i;
            memset(record + 1, i + writer->id, size);
            ring_commit(record);
        } else if (++writer->lost % 8 == 0) {
            sched_yield();
        }
    }
    writer->done = true;
    return NULL;
}

static void records_arrive_whole_and_in_order_or_are_refused(void **state) {
    (void)state;
    struct ring ring = make_ring();
    struct writer writers[WRITERS];
    int64_t next[WRITERS] = {0}, kept[WRITERS] = {0};
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){.ring = ring, .id = i};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, write_records, &writers[i]), 0);
    }
    uint64_t position = 0;
    for (bool done = false; !done; sched_yield()) {
        done = true;
        for (int i = 0; i < WRITERS; i++)
            done &= writers[i].done;
        for (struct ring_entry entry; ring_peek(&ring, position, &entry) == RING_COMMITTED;
             position = entry.next) {
            if (entry.type == WIRE_PADDING)
                continue;
            assert_in_range(entry.tid, 0, WRITERS - 1);
            assert_in_range(entry.time_ns, next[entry.tid], RECORDS - 1);
            uint8_t expected[LONGEST];
            memset(expected, (int)entry.time_ns + entry.tid, sizeof expected);
            assert_memory_equal(entry.body, expected, entry.size);
            next[entry.tid] = entry.time_ns + 1;
            kept[entry.tid]++;
        }
        position = ring_release(&ring, position);
    }
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(writers[i].thread, NULL);
        assert_int_equal(kept[i] + writers[i].lost, RECORDS);
    }
    assert_int_equal(position, ring_head(&ring));
    free(ring.header);
}

static void a_record_that_would_wrap_follows_padding(void **state) {
    (void)state;
    struct ring ring = make_ring();
    uint64_t position = 3 * ring.capacity - 64;
    ring.header->head = ring.header->tail = position;
    ring_commit(ring_reserve(&ring, WIRE_SAMPLE, 100));
    struct ring_entry entry = {0};
    assert_int_equal(ring_peek(&ring, position, &entry), RING_COMMITTED);
    assert_int_equal(entry.type, WIRE_PADDING);
    assert_int_equal(entry.next, 3 * ring.capacity);
    assert_int_equal(ring_peek(&ring, entry.next, &entry), RING_COMMITTED);
    assert_int_equal(entry.size, 100);
    assert_int_equal(ring_peek(&ring, 4 * ring.capacity, &entry), RING_NOTHING);
    free(ring.header);
}

static void samples_leave_room_for_other_records(void **state) {
    (void)state;
    struct ring ring = make_ring();
    while (ring_reserve(&ring, WIRE_SAMPLE, 0)) {
    }
    assert_int_equal(ring_head(&ring), ring.capacity / 8 * 7);
    while (ring_reserve(&ring, WIRE_THREAD_END, 0)) {
    }
    assert_int_equal(ring_head(&ring), ring.capacity);
    free(ring.header);
}

static void an_empty_ring_skips_back_and_refuses_nothing_meanwhile(void **state) {
    (void)state;
    struct ring ring = make_ring();
    ring_commit(ring_reserve(&ring, WIRE_SAMPLE, ring.capacity / 16));
    uint64_t position = ring_head(&ring);
    assert_int_equal(ring_release(&ring, position), ring.capacity);
    ring.header->tail = position; // As if the reader had been stopped halfway.
    assert_ptr_equal(ring_reserve(&ring, WIRE_SAMPLE, ring.capacity / 4), ring_record_at(&ring, 0));
    assert_non_null(ring_reserve(&ring, WIRE_SAMPLE, ring.capacity / 4));
    assert_int_equal(ring_release(&ring, ring.capacity), ring.capacity);
    free(ring.header);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_arrive_whole_and_in_order_or_are_refused),
        cmocka_unit_test(a_record_that_would_wrap_follows_padding),
        cmocka_unit_test(samples_leave_room_for_other_records),
        cmocka_unit_test(an_empty_ring_skips_back_and_refuses_nothing_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
