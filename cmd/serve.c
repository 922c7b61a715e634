#include "command.h"

#include "cachetail/service/service.h"

int command_serve(int argc, char **argv)
{
    const CommandLine line = {NULL,
                              "Answers GET, MGET, HGETALL and EXISTS in the Redis protocol, from "
                              "Redis or else from MySQL,\nuntil SIGTERM or SIGINT.",
                              NULL};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config == NULL || !service_run(config, &(ServicePlan){.serve = true}, &error))
        return command_fail(error);
    return EXIT_DONE;
}
