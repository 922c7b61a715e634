#include "agenda.h"

#include "story.h"

#define WALL_AT_START (INT64_C(1700000000) * SECOND)
/* A real monotonic clock does not start at 0 either. */
#define NOW_AT_START HOUR
/* Far more than the heaviest history needs. */
#define MOST_CALLS 3000000

typedef struct {
    int64_t time;
    uint64_t order;
    AgendaCall call;
    void *data;
    unsigned target;
} Appointment;

typedef struct {
    void *data;
    GDestroyNotify free_data;
} Keepsake;

static struct {
    int64_t now;
    uint64_t asked;
    uint64_t dice;
    GArray *heap; /* of Appointment, with the earliest at the root */
    GArray *kept; /* of Keepsake */
} agenda;

unsigned agenda_target;

void agenda_begin(uint64_t seed)
{
    agenda.now = NOW_AT_START;
    agenda.asked = agenda_target = 0;
    agenda.dice = seed * UINT64_C(0xd1342543de82ef95);
    agenda.heap = g_array_new(false, false, sizeof(Appointment));
    agenda.kept = g_array_new(false, false, sizeof(Keepsake));
}

void agenda_end(void)
{
    for (size_t i = agenda.kept->len; i-- > 0;) {
        const Keepsake *keepsake = &g_array_index(agenda.kept, Keepsake, i);
        keepsake->free_data(keepsake->data);
    }
    g_clear_pointer(&agenda.kept, g_array_unref);
    g_clear_pointer(&agenda.heap, g_array_unref);
}

int64_t agenda_now(void)
{
    return agenda.now;
}

Instant agenda_instant(void)
{
    return (Instant){agenda.now, WALL_AT_START + agenda.now};
}

static bool comes_before(const Appointment *a, const Appointment *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void agenda_after(int64_t delay, AgendaCall call, void *data)
{
    if (agenda.asked == MOST_CALLS)
        story_fail("something goes round without end");
    Appointment added = {agenda.now + MAX(delay, 0), agenda.asked++, call, data, agenda_target};
    size_t place = agenda.heap->len;
    g_array_append_val(agenda.heap, added);
    Appointment *heap = (Appointment *)agenda.heap->data;
    for (; place > 0 && comes_before(&added, &heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = added;
}

static Appointment take_earliest(void)
{
    Appointment *heap = (Appointment *)agenda.heap->data;
    size_t count = agenda.heap->len - 1;
    Appointment earliest = heap[0];
    size_t place = 0;
    for (size_t child = 1; child < count; place = child, child = 2 * child + 1) {
        if (child + 1 < count && comes_before(&heap[child + 1], &heap[child]))
            child++;
        if (!comes_before(&heap[child], &heap[count]))
            break;
        heap[place] = heap[child];
    }
    heap[place] = heap[count];
    g_array_set_size(agenda.heap, count);
    return earliest;
}

void agenda_run_until(int64_t time)
{
    unsigned caller = agenda_target;
    while (agenda.heap->len > 0 && g_array_index(agenda.heap, Appointment, 0).time <= time) {
        Appointment next = take_earliest();
        agenda.now = next.time;
        agenda_target = next.target;
        next.call(next.data);
    }
    agenda_target = caller;
    agenda.now = time;
}

static void ring(void *data)
{
    Alarm *alarm = data;
    if (alarm->time > agenda.now)
        return;
    alarm->time = NEVER;
    agenda_target = alarm->target;
    alarm->call(alarm->data);
}

void alarm_set(Alarm *alarm, int64_t time)
{
    if (time >= alarm->time)
        return;
    alarm->time = time;
    agenda_after(MAX(time, agenda.now) - agenda.now, ring, alarm);
}

void *agenda_adopt(void *data, GDestroyNotify free_data)
{
    g_array_append_val(agenda.kept, ((Keepsake){data, free_data}));
    return data;
}

void *agenda_keep(size_t size)
{
    return agenda_adopt(g_malloc0(size), g_free);
}

/* SplitMix64. */
static uint64_t throw_dice(void)
{
    uint64_t bits = agenda.dice += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

uint32_t dice_below(uint32_t limit)
{
    return (throw_dice() >> 32) * limit >> 32;
}

bool dice_percent(unsigned chance)
{
    return dice_below(100) < chance;
}

int64_t dice_between(int64_t least, int64_t most)
{
    return least + (int64_t)(throw_dice() % (uint64_t)(most - least + 1));
}

int64_t dice_span(int64_t least, int64_t most)
{
    int64_t ceiling = most >> dice_below(MAX(g_bit_storage(most / least) - 1, 1));
    return dice_between(MAX(least, ceiling / 2), ceiling);
}
