#include "cachetail/base/clock.h"
#include "cachetail/base/worker.h"
#include "cachetail/net/resp.h"
#include "cachetail/net/socket.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#define ROUNDS 200

static bool has_code(const char *text, size_t length, const char *code)
{
    /* Exactly that long, so that the sanitizer sees a read past the end. */
    g_autofree char *copy = g_memdup2(text, length);
    return resp_error_has_code(bytes_of(copy, length), code);
}

static void test_an_error_is_not_read_past_its_end(void)
{
    const char *text = "WRONGTYPE Operation";
    for (size_t length = 1; length <= strlen(text); length++)
        g_assert_true(has_code(text, length, "WRONGTYPE") == (length >= strlen("WRONGTYPE")));
    g_assert_false(has_code(text, strlen(text), "WRONG"));
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

static void test_a_waker_works_without_descriptors(void)
{
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    g_autoptr(Waker) waker = waker_new();
    g_assert_cmpint(waker_fd(waker), ==, -1);
    waker_wake(waker);
    waker_wake(waker);
    g_assert_true(waker_wait(waker, NEVER));
    g_assert_false(waker_wait(waker, clock_now() + MILLISECOND));
    setrlimit(RLIMIT_NOFILE, &before);

    waker_wake(waker);
    g_assert_true(is_readable(waker_fd(waker)));
    g_assert_true(waker_wait(waker, 0));
    g_assert_false(is_readable(waker_fd(waker)));
}

static void echo(Worker *worker, void *waker)
{
    while (worker_wait(worker, NEVER))
        waker_wake(waker);
}

static void test_no_wake_up_is_lost_when_a_descriptor_is_made(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(Waker) waker = waker_new();
        Worker *worker = worker_start("echo", echo, waker);
        for (int i = 0; i < 6; i++) {
            if (i == round % 5)
                waker_fd(worker_waker(worker));
            waker_wake(worker_waker(worker));
            if (i == round % 3)
                waker_fd(waker);
            g_assert_true(waker_wait(waker, clock_now() + MINUTE));
        }
        worker_join(worker);
    }
}

static void test_names_are_found_after_many_look_ups_were_abandoned(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int server = socket(AF_INET, SOCK_STREAM, 0);
    g_assert_cmpint(bind(server, (struct sockaddr *)&address, sizeof address), ==, 0);
    g_assert_cmpint(listen(server, 1), ==, 0);
    getsockname(server, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    Endpoint endpoint = {.host = "localhost", .port = ntohs(address.sin_port)};

    g_autoptr(Waker) stop = waker_new();
    waker_wake(stop);
    for (int round = 0; round < ROUNDS; round++)
        g_assert_null(socket_open(&endpoint, &(TlsConfig){0}, NULL, MINUTE, stop, NULL));
    waker_wait(stop, 0);
    g_autoptr(Socket) stream = socket_open(&endpoint, &(TlsConfig){0}, NULL, MINUTE, stop, NULL);
    g_assert_nonnull(stream);
    close(server);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/resp/error-code", test_an_error_is_not_read_past_its_end);
    g_test_add_func("/waker/no-descriptors", test_a_waker_works_without_descriptors);
    g_test_add_func("/waker/switch", test_no_wake_up_is_lost_when_a_descriptor_is_made);
    g_test_add_func("/socket/abandoned", test_names_are_found_after_many_look_ups_were_abandoned);
    return g_test_run();
}
