#include "work.h"

void work_begin(Work *work, Partition *partition, Work *parent, void (*finish)(Target *, Work *))
{
    *work = (Work){partition_ref(partition), parent, 1, finish};
    if (parent != NULL) {
        g_assert(parent->unfinished > 0);
        work_add_part(parent);
    }
}

void work_add_part(Work *work)
{
    work->unfinished++;
}

void work_end_part(Target *target, Work *work)
{
    g_assert(work->unfinished > 0);
    if (--work->unfinished == 0)
        g_queue_push_tail(&target->finished_work, work);
}

bool work_finish_all(Target *target)
{
    bool any = target->finished_work.length > 0;
    for (Work *work; (work = g_queue_pop_head(&target->finished_work)) != NULL;) {
        work->finish(target, work);
        if (work->unfinished > 0)
            continue;
        if (work->parent != NULL)
            work_end_part(target, work->parent);
        partition_unref(work->partition);
        g_free(work);
    }
    return any;
}
