/* A role is a lock on a file in the state folder. */
#include "sqlite.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct {
    JournalClaim base;
    int lock;
} SqliteClaim;

static char *lock_path(const Journal *journal, Role role)
{
    return g_strdup_printf("%s/%s.lock", ((const SqliteJournal *)journal)->folder,
                           store_role_name(role));
}

/* The only way to test a flock() is to take it, which could keep out a service that is starting. So
 * the holder also takes an fcntl() lock, which can be asked about. */
bool sqlite_count_claims(Journal *journal, Role role, unsigned *count, GError **error)
{
    g_autofree char *path = lock_path(journal, role);
    *count = 0;
    int lock = open(path, O_RDONLY | O_CLOEXEC);
    if (lock < 0)
        return errno == ENOENT || folder_fail(error, "read", path);
    struct flock held = {.l_type = F_WRLCK};
    bool known = fcntl(lock, F_OFD_GETLK, &held) == 0 || folder_fail(error, "read", path);
    *count = held.l_type != F_UNLCK;
    close(lock);
    return known;
}

JournalClaim *sqlite_claim(Journal *journal, Role role, Waker *waker, GError **error)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    g_autofree char *path = lock_path(journal, role);
    if (!folder_make_file(sqlite->folder, path, error))
        return NULL;
    int lock = open(path, O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 &&
        fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0) {
        waker_wake(waker);
        return g_memdup2(&(SqliteClaim){{journal}, lock}, sizeof(SqliteClaim));
    }
    if (errno == EWOULDBLOCK)
        error_config(error,
                     "another cachetail is already running the %s role in %s; an SQLite journal "
                     "takes one process a role, so stop that one, or use Kafka",
                     store_role_name(role), sqlite->folder);
    else
        folder_fail(error, "lock", path);
    if (lock >= 0)
        close(lock);
    return NULL;
}

void sqlite_claim_free(JournalClaim *claim)
{
    close(((SqliteClaim *)claim)->lock);
    g_free(claim);
}

bool sqlite_claim_holds(JournalClaim *claim G_GNUC_UNUSED, unsigned partition G_GNUC_UNUSED)
{
    return true;
}
