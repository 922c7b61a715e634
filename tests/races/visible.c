/* Shows ThreadSanitizer the synchronisation that it would miss. GLib's locks and reference counts
 * are its own futexes and atomics, so each SHOW below wraps one; rules.mk gives their names to the
 * linker. librdkafka uses C11 threads, which glibc starts and locks out of the sanitizer's sight.
 */
#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <threads.h>

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
void __tsan_acquire(void *address);
void __tsan_release(void *address);

/* The call gives up `object`, or takes it, or both. It returns a value in a register, or none. */
#define SHOW(name, object, gives, takes)                         \
    void *__real_##name(void *first, void *second, void *third); \
    void *__wrap_##name(void *first, void *second, void *third); \
    void *__wrap_##name(void *first, void *second, void *third)  \
    {                                                            \
        if (gives)                                               \
            __tsan_release(object);                              \
        void *result = __real_##name(first, second, third);      \
        if (takes)                                               \
            __tsan_acquire(object);                              \
        return result;                                           \
    }

SHOW(g_mutex_lock, first, FALSE, TRUE)
SHOW(g_mutex_unlock, first, TRUE, FALSE)
SHOW(g_cond_wait, second, TRUE, TRUE)
SHOW(g_cond_wait_until, second, TRUE, TRUE)
SHOW(g_async_queue_unlock, first, TRUE, FALSE)
SHOW(g_async_queue_try_pop, first, FALSE, TRUE)
SHOW(g_once_init_leave, first, TRUE, FALSE)
SHOW(g_once_init_enter, first, FALSE, TRUE)

/* ---- What GLib calls back ---- */

static _Thread_local GDestroyNotify clear_box;

static void take_and_clear(void *box)
{
    __tsan_acquire(box);
    clear_box(box);
}

void __real_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear);
void __wrap_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear);
void __wrap_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear)
{
    __tsan_release(box);
    clear_box = clear;
    __real_g_atomic_rc_box_release_full(box, take_and_clear);
}

typedef struct {
    GOnce *once;
    GThreadFunc run;
    void *data;
} OnceCall;

static void *run_and_give(void *data)
{
    const OnceCall *call = data;
    void *result = call->run(call->data);
    __tsan_release((void *)&call->once->status);
    return result;
}

void *__real_g_once_impl(GOnce *once, GThreadFunc run, void *data);
void *__wrap_g_once_impl(GOnce *once, GThreadFunc run, void *data);
void *__wrap_g_once_impl(GOnce *once, GThreadFunc run, void *data)
{
    void *result = __real_g_once_impl(once, run_and_give, &(OnceCall){once, run, data});
    __tsan_acquire((void *)&once->status);
    return result;
}

/* ---- C11 threads, whose types in glibc are those of POSIX ---- */

static int outcome(int code)
{
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *data)
{
    return outcome(pthread_create(thread, NULL, (void *(*)(void *))(void (*)(void))run, data));
}

int thrd_join(thrd_t thread, int *status)
{
    void *result = NULL;
    int code = pthread_join(thread, &result);
    if (status != NULL)
        *status = GPOINTER_TO_INT(result);
    return outcome(code);
}

int mtx_lock(mtx_t *mutex)
{
    return outcome(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex)
{
    return outcome(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

void mtx_destroy(mtx_t *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return outcome(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *deadline)
{
    return outcome(
        pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, deadline));
}

/* ---- Settings ---- */

const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "halt_on_error=1";
}

/* What these libraries do within themselves is not instrumented, so it cannot be judged. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libglib-2.0.so\n"
           "called_from_lib:librdkafka.so\n";
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
