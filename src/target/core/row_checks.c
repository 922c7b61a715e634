#include "row_checks.h"

typedef struct {
    PendingSweep *sweep;
    GArray *keys;   /* these two are of Bytes */
    GArray *values; /* a part of each key */
} RowQuestion;

struct RowChecks {
    GQueue questions; /* one for each sweep; the first may have been asked */
    GArray *stays;    /* of bool, for that one */
    bool has_failed;
};

RowChecks *row_checks_new(void)
{
    RowChecks *checks = g_new(RowChecks, 1);
    *checks = (RowChecks){.stays = g_array_new(false, true, sizeof(bool))};
    return checks;
}

static void question_free(void *data)
{
    RowQuestion *question = data;
    g_array_unref(question->keys);
    g_array_unref(question->values);
    g_free(question);
}

void row_checks_free(RowChecks *checks)
{
    g_queue_clear_full(&checks->questions, question_free);
    g_array_unref(checks->stays);
    g_free(checks);
}

/* Cuts a key that fits down to its unknown part. False unless there is just one. */
static bool cut_to_unknown(const Pb__Shape *shape, Bytes *value)
{
    size_t unknown = 0;
    for (size_t i = 0; i < shape->n_parts; i++) {
        const Pb__Part *part = shape->parts[i];
        size_t known = part->kind == PB__PART__KIND__LITERAL ? part->literal.len : 0;
        unknown += part->kind != PB__PART__KIND__LITERAL;
        value->data += unknown == 0 ? known : 0;
        value->len -= known;
    }
    return unknown == 1;
}

static RowQuestion *find_question(RowChecks *checks, PendingSweep *sweep)
{
    for (const GList *link = checks->questions.head; link != NULL; link = link->next)
        if (((RowQuestion *)link->data)->sweep == sweep)
            return link->data;
    RowQuestion *question = g_new(RowQuestion, 1);
    *question = (RowQuestion){sweep, g_array_new(false, false, sizeof(Bytes)),
                              g_array_new(false, false, sizeof(Bytes))};
    g_queue_push_tail(&checks->questions, question);
    return question;
}

bool row_checks_add(RowChecks *checks, PendingSweep *sweep, Bytes key)
{
    const Pb__Sweep *message = sweep->keys->sweep;
    Bytes value = key;
    if (message->check == NULL || message->check->base.n_unknown_fields > 0 || checks->has_failed ||
        !cut_to_unknown(message->key, &value))
        return false;
    RowQuestion *question = find_question(checks, sweep);
    g_array_append_val(question->keys, key);
    g_array_append_val(question->values, value);
    return true;
}

bool row_checks_are_due(const RowChecks *checks)
{
    return checks->questions.length > 0;
}

void row_checks_ask(RowChecks *checks, RowCheckJob *job)
{
    const RowQuestion *question = checks->questions.head->data;
    g_array_set_size(g_array_set_size(checks->stays, 0), question->keys->len);
    job->check = question->sweep->keys->sweep->check;
    job->values = (const Bytes *)question->values->data;
    job->count = question->values->len;
    job->stays = (bool *)checks->stays->data;
}

const char *row_checks_take(RowChecks *checks, const RowCheckJob *job, RowCheckVerdict *doom,
                            void *data)
{
    RowQuestion *question = g_queue_pop_head(&checks->questions);
    checks->has_failed |= job->job.error != NULL;
    const char *mapping = NULL;
    for (size_t i = 0; i < job->count; i++) {
        if (job->job.error == NULL && job->stays[i])
            mapping = question->sweep->keys->sweep->mapping;
        else
            doom(data, question->sweep, g_array_index(question->keys, Bytes, i));
    }
    question_free(question);
    return mapping;
}
