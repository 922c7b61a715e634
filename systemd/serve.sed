# Makes cachetail-serve.service from cachetail.service.
s/^Description=.*/Description=Serve a read-through cache of MySQL over the Redis protocol/
s/cachetail run /cachetail serve /
s/^StateDirectory=.*/RuntimeDirectory=%N\n&/
