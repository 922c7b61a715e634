/* The commands: four that read keys, and what stock clients send around them. */
#include "cachetail/net/resp.h"
#include "client.h"

#include <openssl/sha.h>

#define MOST_TRANSACTION_BYTES ((size_t)16 << 20)
#define MOST_SHOWN 64
#define ANY SIZE_MAX

static const char no_auth[] = "NOAUTH Authentication required.";

static bool is_word(Bytes word, const char *lower)
{
    size_t i = 0;
    for (; i < word.len && lower[i] != '\0'; i++)
        if (word.data[i] != (uint8_t)lower[i] && g_ascii_tolower((char)word.data[i]) != lower[i])
            return false;
    return i == word.len && lower[i] == '\0';
}

static void reply_line(Client *client, const char *line)
{
    g_string_append(g_string_append(client->channel.output, line), "\r\n");
}

/* Digests are compared, so that the time shows neither the length nor a common start. */
static bool try_log_in(Client *client, Bytes user, Bytes password)
{
    const char *wanted = client->serve->config->serve.password;
    if (wanted == NULL)
        return true;
    uint8_t ours[SHA256_DIGEST_LENGTH], theirs[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)wanted, strlen(wanted), ours);
    SHA256(password.data, password.len, theirs);
    if (CRYPTO_memcmp(ours, theirs, sizeof ours) != 0 ||
        !bytes_equal(user, bytes_of_text("default"))) {
        reply_error(client, "WRONGPASS invalid username-password pair");
        return false;
    }
    client_log_in(client);
    return true;
}

static void run_auth(Client *client, const Bytes *words, size_t count)
{
    if (try_log_in(client, count == 3 ? words[1] : bytes_of_text("default"), words[count - 1]))
        reply_line(client, "+OK");
}

static void greet(Client *client)
{
    static const char *const texts[] = {"server", "cachetail",  "version", PROTOCOL_VERSION,
                                        "mode",   "standalone", "role",    "master"};
    GString *out = client->channel.output;
    reply_map(client, G_N_ELEMENTS(texts) / 2 + 3);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        resp_append_string(out, bytes_of_text(texts[i]));
    resp_append_string(out, bytes_of_text("proto"));
    resp_append_number(out, ':', client->resp3 ? 3 : 2);
    resp_append_string(out, bytes_of_text("id"));
    resp_append_number(out, ':', client->id);
    resp_append_string(out, bytes_of_text("modules"));
    resp_append_number(out, '*', 0);
}

static void run_hello(Client *client, const Bytes *words, size_t count)
{
    if (count > 1 && !is_word(words[1], "2") && !is_word(words[1], "3")) {
        reply_error(client, "NOPROTO unsupported protocol version");
        return;
    }
    for (size_t at = 2; at < count; at += 2) {
        if (is_word(words[at], "auth") && at + 2 < count) {
            if (!try_log_in(client, words[at + 1], words[at + 2]))
                return;
            at++;
        } else if (!is_word(words[at], "setname") || at + 1 == count) {
            reply_error(client, "ERR Syntax error in HELLO option");
            return;
        }
    }
    if (!client->logged_in) {
        reply_error(client, no_auth);
        return;
    }
    if (count > 1)
        client->resp3 = is_word(words[1], "3");
    greet(client);
}

static void run_echo(Client *client, const Bytes *words, size_t count)
{
    if (count == 1)
        reply_line(client, "+PONG");
    else
        resp_append_string(client->channel.output, words[1]);
}

static void run_select(Client *client, const Bytes *words, size_t count G_GNUC_UNUSED)
{
    char db[16];
    g_snprintf(db, sizeof db, "%u", client->serve->config->redis.db);
    reply_line(client, is_word(words[1], "0") || is_word(words[1], db)
                           ? "+OK"
                           : "-ERR DB index is out of range");
}

static void run_client(Client *client, const Bytes *words, size_t count G_GNUC_UNUSED)
{
    if (is_word(words[1], "id"))
        resp_append_number(client->channel.output, ':', client->id);
    else if (is_word(words[1], "setname") || is_word(words[1], "setinfo"))
        reply_line(client, "+OK");
    else
        reply_error(client, "ERR unknown subcommand; CLIENT has ID, SETNAME and SETINFO");
}

static void run_info(Client *client, const Bytes *words G_GNUC_UNUSED, size_t count G_GNUC_UNUSED)
{
    reply_info(client);
}

static void run_quit(Client *client, const Bytes *words G_GNUC_UNUSED, size_t count G_GNUC_UNUSED)
{
    reply_line(client, "+OK");
    client->closing = true;
}

/* redis-py wraps a pipeline in MULTI and EXEC by default. Its commands are kept, and put back into
 * the input at EXEC. */
static void run_transaction(Client *client, const Bytes *words, size_t count G_GNUC_UNUSED)
{
    bool begins = is_word(words[0], "multi");
    if (begins == (client->transaction != NULL)) {
        reply_error(client, begins ? "ERR MULTI calls can not be nested" : "ERR there is no MULTI");
        return;
    }
    g_autoptr(GString) requests = client->transaction;
    if (is_word(words[0], "exec") && requests != NULL) {
        resp_append_number(client->channel.output, '*', client->transaction_count);
        channel_put_back(&client->channel, bytes_of_string(requests));
    } else {
        reply_line(client, "+OK");
    }
    client->transaction = begins ? g_string_new(NULL) : NULL;
    client->transaction_count = 0;
}

static void postpone(Client *client, Bytes encoded)
{
    client->closing = client->transaction->len + encoded.len > MOST_TRANSACTION_BYTES;
    bytes_append(client->transaction, encoded);
    client->transaction_count++;
    reply_line(client, client->closing ? "-ERR the transaction is too long" : "+QUEUED");
}

typedef struct {
    const char *name;
    size_t least; /* words */
    size_t most;
    void (*run)(Client *client, const Bytes *words, size_t count); /* or NULL, to read keys */
    KeyVerb verb;
    bool before_auth;
} ClientCommand;

static const ClientCommand commands[] = {
    {"get", 2, 2, .verb = VERB_GET},
    {"mget", 2, ANY, .verb = VERB_MGET},
    {"hgetall", 2, 2, .verb = VERB_HGETALL},
    {"exists", 2, ANY, .verb = VERB_EXISTS},
    {"auth", 2, 3, run_auth, .before_auth = true},
    {"hello", 1, 7, run_hello, .before_auth = true},
    {"quit", 1, ANY, run_quit, .before_auth = true},
    {"ping", 1, 2, .run = run_echo},
    {"echo", 2, 2, .run = run_echo},
    {"select", 2, 2, .run = run_select},
    {"client", 2, ANY, .run = run_client},
    {"info", 1, ANY, .run = run_info},
    {"multi", 1, 1, .run = run_transaction},
    {"exec", 1, 1, .run = run_transaction},
    {"discard", 1, 1, .run = run_transaction},
};

static const ClientCommand *find_command(Bytes name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (is_word(name, commands[i].name))
            return &commands[i];
    return NULL;
}

static void refuse(Client *client, const ClientCommand *command, Bytes name)
{
    g_autofree char *shown = bytes_printable(bytes_of(name.data, MIN(name.len, MOST_SHOWN)));
    g_autofree char *text =
        command != NULL
            ? g_strdup_printf("ERR wrong number of arguments for '%s' command", command->name)
            : g_strdup_printf("ERR unknown command '%s': cachetail serve only reads, with GET, "
                              "MGET, HGETALL and EXISTS",
                              shown);
    reply_error(client, text);
}

bool command_answer(Client *client, const Bytes *words, size_t count, Bytes encoded)
{
    const ClientCommand *command = find_command(words[0]);
    bool fits = command != NULL && count >= command->least && count <= command->most;
    if (fits && command->run == NULL && client->logged_in && client->transaction == NULL)
        client_read_keys(client, command->verb, words + 1, count - 1);
    else if (client->requests > 0)
        return false;
    else if (!client->logged_in && (command == NULL || !command->before_auth))
        reply_error(client, no_auth);
    else if (client->transaction != NULL && !(fits && command->run == run_transaction))
        postpone(client, encoded);
    else if (fits && command->run != NULL)
        command->run(client, words, count);
    else
        refuse(client, command, words[0]);
    return true;
}
