/* The state folder, and who owns what is made in it. */
#include "sqlite.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool folder_fail(GError **error, const char *verb, const char *path)
{
    return error_fail(error, "cannot %s %s: %s%s", verb, path, g_strerror(errno),
                      errno == EACCES ? "; run as the service's user, or set state_dir" : "");
}

/* What root makes goes to the folder's owner, or the service could not open it. SQLite does the
 * same for the files that it keeps beside the database. */
bool folder_make_file(const char *folder, const char *path, GError **error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);
    if (fd < 0)
        return errno == EEXIST || folder_fail(error, "create", path);
    struct stat owner;
    bool done = geteuid() != 0 ||
                (stat(folder, &owner) == 0 && fchown(fd, owner.st_uid, owner.st_gid) == 0) ||
                folder_fail(error, "hand over", path);
    close(fd);
    return done;
}

/* A folder likewise goes to its parent's owner, so that a trial by root does not lock the service
 * out of /var/lib/cachetail/NAME. */
bool folder_make(const char *path, GError **error)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    if (g_file_test(whole, G_FILE_TEST_IS_DIR))
        return true;
    if (!folder_make(parent, error))
        return false;
    if (mkdir(whole, 0750) != 0)
        return errno == EEXIST || folder_fail(error, "create", whole);
    struct stat above;
    return geteuid() != 0 ||
           (stat(parent, &above) == 0 && lchown(whole, above.st_uid, above.st_gid) == 0) ||
           folder_fail(error, "hand over", whole);
}

char *folder_probe(const char *state_dir, GError **error)
{
    g_autofree char *folder = g_canonicalize_filename(state_dir, NULL);
    struct stat found;
    while (stat(folder, &found) != 0 && errno == ENOENT) {
        g_autofree char *child = folder;
        folder = g_path_get_dirname(child);
    }
    g_autofree char *inside = g_build_filename(folder, ".", NULL); /* fails on a plain file */
    if (access(inside, W_OK | X_OK) == 0)
        return g_strdup_printf("SQLite, to be created in %s", state_dir);
    folder_fail(error, "create a journal under", folder);
    return NULL;
}
