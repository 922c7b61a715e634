/* Where the threads of one status_gather() post what they find. Each may outlast the gathering. */
#pragma once

#include "cachetail/base/jsonify.h"
#include "cachetail/config/config.h"

typedef struct Board Board;
typedef struct Probe Probe;

struct Probe {
    Board *board;
    const Config *config;
    void *subject;
    json_t *server; /* its line among the servers, or NULL; only for the functions below */
};

/* Takes `facts`, the object that probes add to. */
Board *board_new(const Config *config, json_t *facts);

/* Runs `look` on a new thread, until it calls probe_finish(). With `kind` and `address`, it has a
 * line among the servers, which says "no answer" until then. */
void board_ask(Board *board, void (*look)(Probe *probe), void *subject, const char *kind,
               const char *address);

/* Waits for every probe, or until `deadline`. Frees the board, and returns the facts so far. */
json_t *board_close(Board *board, int64_t deadline);

/* Merges `facts` into the board's, and takes it. */
void probe_post(Probe *probe, json_t *facts);

/* The server is sound unless there is an `error`. With neither argument, its line goes. */
void probe_finish(Probe *probe, const char *detail, const GError *error);

/* ---- The probes ---- */

void status_ask_journal(Board *board, const Config *config);
void status_ask_servers(Board *board, const Config *config);
