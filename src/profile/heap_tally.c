#include "profile/heap_tally.h"

#include "profile/heap_site.h"

// Far more than the collector can have read ahead of their allocations.
enum { REMEMBERED_FREES = 1 << 20 };

enum { YOUNG_BLOCKS = 1 << 16 };

struct live_block {
    uint64_t block;
    struct amount amount;
    uint32_t location;
    bool is_live; // False in a free place of `young`.
};

void heap_tally_add(struct heap_tally *tally, const struct event_allocation *allocation,
                    uint32_t location) {
    uint64_t block = allocation->block;
    struct amount amount = allocation_amount(allocation);
    tally->samples++;
    tally->estimated |= allocation->count != 1;
    array_extend(&tally->locations, (size_t)location + 1);
    amount_add(&tally->locations.items[location].allocated, amount);
    if (id_map_get(&tally->early_frees, block) || id_map_get(&tally->older_frees, block)) {
        id_map_remove(&tally->early_frees, block);
        return;
    }
    array_extend(&tally->young, block % YOUNG_BLOCKS + 1);
    struct live_block *place = &tally->young.items[block % YOUNG_BLOCKS];
    if (place->is_live) {
        array_push(&tally->live, *place);
        id_map_put(&tally->number_of_block, place->block, (uint32_t)tally->live.count);
    }
    *place = (struct live_block){block, amount, location, true};
}

void heap_tally_free(struct heap_tally *tally, uint64_t block) {
    struct live_block *place = block % YOUNG_BLOCKS < tally->young.count
                                   ? &tally->young.items[block % YOUNG_BLOCKS]
                                   : NULL;
    if (place && place->is_live && place->block == block) {
        place->is_live = false;
        return;
    }
    uint32_t number = id_map_get(&tally->number_of_block, block);
    if (number) {
        struct live_block moved = tally->live.items[--tally->live.count];
        tally->live.items[number - 1] = moved;
        id_map_put(&tally->number_of_block, moved.block, number);
        id_map_remove(&tally->number_of_block, block);
        return;
    }
    if (tally->early_frees.count == REMEMBERED_FREES) {
        id_map_deinit(&tally->older_frees);
        tally->older_frees = tally->early_frees;
        tally->early_frees = (struct id_map){0};
    }
    id_map_put(&tally->early_frees, block, 1);
}

static struct heap_row *site_of(struct heap *heap, const struct profile *profile, size_t id) {
    return &heap->sites.items[heap_site_function(profile, (uint32_t)id)];
}

static void add_live(struct heap *heap, const struct profile *profile,
                     const struct live_block *live) {
    amount_add(&heap->all.live, live->amount);
    amount_add(&site_of(heap, profile, live->location)->live, live->amount);
}

void heap_tally_sum(const struct heap_tally *tally, const struct profile *profile,
                    struct heap *heap) {
    *heap = (struct heap){.samples = tally->samples, .estimated = tally->estimated};
    array_extend(&heap->sites, profile->functions.count);
    for (size_t id = 0; id < tally->locations.count; id++) {
        amount_add(&heap->all.allocated, tally->locations.items[id].allocated);
        amount_add(&site_of(heap, profile, id)->allocated, tally->locations.items[id].allocated);
    }
    array_each (&tally->live, live)
        add_live(heap, profile, live);
    array_each (&tally->young, young)
        if (young->is_live)
            add_live(heap, profile, young);
    rank_heap_rows(&heap->sites);
}

void heap_tally_deinit(struct heap_tally *tally) {
    array_deinit(&tally->locations);
    array_deinit(&tally->young);
    array_deinit(&tally->live);
    id_map_deinit(&tally->number_of_block);
    id_map_deinit(&tally->early_frees);
    id_map_deinit(&tally->older_frees);
}
