/* Settings that name files, and passwords. */
#include "cachetail/base/bytes.h"
#include "cachetail/base/error.h"
#include "settings.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_PASSWORD_BYTES 65536
#define SYSTEM_FOLDER "/etc/cachetail"

GString *file_read(const char *path, size_t limit, GError **error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        error_config(error, "%s", g_strerror(errno));
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    char block[4096];
    for (size_t len = 1; len > 0 && text->len <= limit;) {
        len = fread(block, 1, sizeof block, file);
        bytes_append(text, bytes_of(block, len));
    }
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        error_config(error, "%s", g_strerror(failure));
    else if (text->len > limit)
        error_config(error, "it is longer than the limit of %zu bytes", limit);
    else
        return g_steal_pointer(&text);
    return NULL;
}

static char *beside_configuration(const ConfigReader *reader, const char *path)
{
    if (g_path_is_absolute(path))
        return g_strdup(path);
    g_autofree char *folder = g_path_get_dirname(reader->path);
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    return g_build_filename(absolute, path, NULL);
}

static char *find_in(const char *folder, const char *name)
{
    g_autofree char *path = folder ? g_build_filename(folder, name, NULL) : NULL;
    return path && g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

/* The units read SYSTEM_FOLDER/cachetail.conf, and their instances SYSTEM_FOLDER/INSTANCE.conf. */
static char *find_in_running_unit(const char *unit, const char *file, const char *name)
{
    g_autofree char *folder = g_str_equal(file, "cachetail.conf")
                                  ? g_strdup_printf("/run/credentials/%s.service", unit)
                                  : g_strdup_printf("/run/credentials/%s@%.*s.service", unit,
                                                    (int)(strlen(file) - strlen(".conf")), file);
    return find_in(folder, name);
}

/* A command that reads the same configuration file as a systemd unit also finds the secrets that
 * LoadCredential= gives that unit. Any other file may name other servers, which must not be sent
 * those secrets. */
static char *find_credential(const ConfigReader *reader, const char *name)
{
    if (g_path_is_absolute(name))
        return g_strdup(name);
    g_autofree char *own = g_canonicalize_filename(reader->path, NULL);
    g_autofree char *folder = g_path_get_dirname(own), *file = g_path_get_basename(own);
    bool of_unit = g_str_equal(folder, SYSTEM_FOLDER) && g_str_has_suffix(file, ".conf");

    char *path = find_in(g_getenv("CREDENTIALS_DIRECTORY"), name);
    if (!path && of_unit)
        path = find_in_running_unit("cachetail", file, name);
    if (!path && of_unit)
        path = find_in_running_unit("cachetail-serve", file, name);
    if (!path)
        path = find_in(folder, name);
    if (!path && of_unit)
        path = find_in("/etc/credstore", name);
    return path ? path : beside_configuration(reader, name);
}

static void refuse_unreadable(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                              const char *path, const char *cause)
{
    reader_refuse(reader, setting, node,
                  "cannot read %s: %s; correct the path, or let user %s read the file", path, cause,
                  g_get_user_name());
}

void read_path(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    const char *path = value_text(reader, setting, node);
    if (path && (*path == '~' || *path == '$'))
        reader_refuse(reader, setting, node, "%c is not expanded; write the whole path", *path);
    else if (path)
        *(char **)target = beside_configuration(reader, path);
}

void read_readable_path(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                        void *target)
{
    const char *name = value_text(reader, setting, node);
    if (!name)
        return;
    char *path = *(char **)target = find_credential(reader, name);
    if (access(path, R_OK) != 0)
        refuse_unreadable(reader, setting, node, path, g_strerror(errno));
    else if (g_file_test(path, G_FILE_TEST_IS_DIR))
        refuse_unreadable(reader, setting, node, path, g_strerror(EISDIR));
}

void read_password(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   void *target)
{
    if (g_strcmp0(config_setting_get_string(node), "") != 0)
        read_text(reader, setting, node, target);
}

void read_password_file(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                        void *target)
{
    const char *name = value_text(reader, setting, node);
    if (!name)
        return;
    if (*(char **)target) {
        reader_refuse(reader, setting, node, "the password is also given as text; keep one");
        return;
    }
    g_autofree char *path = find_credential(reader, name);
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) text = file_read(path, MAX_PASSWORD_BYTES, &error);
    if (!text) {
        refuse_unreadable(reader, setting, node, path, error->message);
        return;
    }
    if (g_str_has_prefix(text->str, "\xEF\xBB\xBF"))
        g_string_erase(text, 0, 3);
    if (g_str_has_suffix(text->str, "\n"))
        g_string_truncate(text, text->len - (g_str_has_suffix(text->str, "\r\n") ? 2 : 1));
    if (text->len == 0 || strcspn(text->str, "\r\n") != text->len)
        reader_refuse(reader, setting, node,
                      "%s is empty, or is not one line of UTF-8; put just the password in it",
                      path);
    else
        *(char **)target = g_strdup(text->str);
}
