#include "cachetail/base/clock.h"
#include "cachetail/base/pool.h"

#include <stdatomic.h>

#define TASKS 50
#define THREADS 3

typedef struct {
    Task task;
    unsigned place; /* in which it began */
} CountedTask;

typedef struct {
    Waker *waker;
    Mailbox *replies;
    CountedTask tasks[TASKS];
    atomic_uint begun;
    atomic_uint opened;
    atomic_uint interrupted;
    atomic_uint closed;
} PoolFixture;

static void set_up(PoolFixture *fixture, const void *unused G_GNUC_UNUSED)
{
    fixture->waker = waker_new();
    fixture->replies = mailbox_new(fixture->waker);
}

static void tear_down(PoolFixture *fixture, const void *unused G_GNUC_UNUSED)
{
    mailbox_free(fixture->replies);
    waker_free(fixture->waker);
}

static void *count_open(void *fixture)
{
    ((PoolFixture *)fixture)->opened++;
    return fixture;
}

static void count_interrupt(void *fixture)
{
    ((PoolFixture *)fixture)->interrupted++;
}

static void count_close(void *fixture)
{
    ((PoolFixture *)fixture)->closed++;
}

static Pool *new_counting_pool(PoolFixture *fixture, unsigned threads)
{
    return pool_new(
        &(PoolSetup){"test", threads, count_open, count_interrupt, count_close, fixture});
}

static void note_place(Task *task, Worker *worker G_GNUC_UNUSED, void *fixture)
{
    ((CountedTask *)task)->place = ((PoolFixture *)fixture)->begun++;
}

static void wait_for_stop(Task *task, Worker *worker, void *fixture)
{
    note_place(task, worker, fixture);
    waker_wake(((PoolFixture *)fixture)->waker);
    while (worker_wait(worker, NEVER))
        continue;
}

static void submit(PoolFixture *fixture, Pool *pool, size_t index,
                   void (*run)(Task *, Worker *, void *))
{
    fixture->tasks[index].task = (Task){.run = run, .reply = fixture->replies};
    pool_submit(pool, &fixture->tasks[index].task);
}

static void await_wake_up(PoolFixture *fixture)
{
    g_assert_true(waker_wait(fixture->waker, clock_now() + MINUTE));
}

static void *await_reply(PoolFixture *fixture)
{
    void *reply = NULL;
    while ((reply = mailbox_take(fixture->replies)) == NULL)
        await_wake_up(fixture);
    return reply;
}

static void test_a_mailbox_wakes_its_reader_only_when_it_was_empty(PoolFixture *fixture,
                                                                   const void *unused G_GNUC_UNUSED)
{
    for (int round = 0; round < 2; round++) {
        mailbox_post(fixture->replies, &fixture->tasks[0]);
        g_assert_true(waker_wait(fixture->waker, 0));
        mailbox_post(fixture->replies, &fixture->tasks[1]);
        g_assert_false(waker_wait(fixture->waker, 0));

        g_assert_true(mailbox_take(fixture->replies) == &fixture->tasks[0]);
        g_assert_true(mailbox_take(fixture->replies) == &fixture->tasks[1]);
        g_assert_null(mailbox_take(fixture->replies));
    }
}

static void test_one_thread_keeps_the_order(PoolFixture *fixture, const void *unused G_GNUC_UNUSED)
{
    g_autoptr(Pool) pool = new_counting_pool(fixture, 1);
    for (size_t i = 0; i < TASKS; i++)
        submit(fixture, pool, i, note_place);
    for (size_t i = 0; i < TASKS; i++) {
        g_assert_true(await_reply(fixture) == &fixture->tasks[i]);
        g_assert_true(fixture->tasks[i].task.has_run);
        g_assert_cmpuint(fixture->tasks[i].place, ==, i);
    }
}

static void test_a_thread_starts_only_when_none_is_idle(PoolFixture *fixture,
                                                        const void *unused G_GNUC_UNUSED)
{
    g_autoptr(Pool) pool = new_counting_pool(fixture, THREADS);
    g_assert_cmpuint(fixture->opened, ==, 0);
    for (size_t i = 0; i < TASKS; i++) {
        submit(fixture, pool, i, note_place);
        await_reply(fixture);
    }
    g_assert_cmpuint(fixture->opened, ==, 1);
}

static void test_threads_are_bounded_and_every_task_comes_back(PoolFixture *fixture,
                                                               const void *unused G_GNUC_UNUSED)
{
    Pool *pool = new_counting_pool(fixture, THREADS);
    for (size_t i = 0; i < TASKS; i++)
        submit(fixture, pool, i, wait_for_stop);
    while (fixture->begun < THREADS)
        await_wake_up(fixture);
    pool_free(pool);

    g_assert_cmpuint(fixture->opened, ==, THREADS);
    g_assert_cmpuint(fixture->interrupted, ==, THREADS);
    g_assert_cmpuint(fixture->closed, ==, THREADS);
    for (size_t i = 0; i < TASKS; i++) {
        g_assert_nonnull(mailbox_take(fixture->replies));
        g_assert_true(fixture->tasks[i].task.has_run == (i < THREADS));
    }
    g_assert_null(mailbox_take(fixture->replies));
}

static void sleep_through_a_wake_up(Task *task G_GNUC_UNUSED, Worker *worker,
                                    void *context G_GNUC_UNUSED)
{
    const int64_t duration = 20 * MILLISECOND;
    int64_t start = clock_now();
    waker_wake(worker_waker(worker));
    g_assert_true(worker_sleep(worker, duration));
    g_assert_cmpint(clock_now() - start, >=, duration);
    g_assert_true(waker_wait(worker_waker(worker), 0));
}

static void test_a_sleep_keeps_a_wake_up(PoolFixture *fixture, const void *unused G_GNUC_UNUSED)
{
    g_autoptr(Pool) pool = new_counting_pool(fixture, 1);
    submit(fixture, pool, 0, sleep_through_a_wake_up);
    await_reply(fixture);
}

static void add_test(const char *path, void (*test)(PoolFixture *, const void *))
{
    g_test_add(path, PoolFixture, NULL, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/mailbox/wake-ups", test_a_mailbox_wakes_its_reader_only_when_it_was_empty);
    add_test("/pool/order", test_one_thread_keeps_the_order);
    add_test("/pool/idle", test_a_thread_starts_only_when_none_is_idle);
    add_test("/pool/free", test_threads_are_bounded_and_every_task_comes_back);
    add_test("/worker/sleep", test_a_sleep_keeps_a_wake_up);
    return g_test_run();
}
