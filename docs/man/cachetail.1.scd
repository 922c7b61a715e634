cachetail(1)

# NAME

cachetail - keep a Redis cache true to MySQL

# SYNOPSIS

*cachetail* _COMMAND_ [*-c* _FILE_] [_OPTION_...]++
*cachetail* _COMMAND_ *--help*++
*cachetail --version*

# DESCRIPTION

cachetail follows the binary log of MySQL or MariaDB, and deletes the Redis keys of each row that
changes: at once, and again when every reader can see the change. The mappings in
*cachetail.conf*(5) say which keys a row has. *cachetail run* is the service, and the other commands
work beside it.

# COMMANDS

Each takes *-c* _FILE_, or *--config*=_FILE_, for the configuration.

@COMMANDS@

# EXIT STATUS

*0*
	Done.

*1*
	Failed, or found something. It may pass later.

*2*
	Wrong usage or configuration. Trying again is pointless.

# SIGNALS

*SIGTERM*, *SIGINT*
	Stop. The next start resumes where this one ended.

*SIGHUP*
	Makes *run* and *serve* reload the configuration. A bad file leaves the old ones running.

# ENVIRONMENT

*CACHETAIL_CONFIG*
	The configuration, if there is no *-c*.

*CREDENTIALS_DIRECTORY*
	Where the file of a password, certificate or key is looked for first.

*MYSQL_PWD*
	MySQL's password, if the configuration has none.

# FILES

_/etc/cachetail/cachetail.conf_
	The default configuration, and that of the units *cachetail* and *cachetail-serve*.

_/etc/cachetail/NAME.conf_
	That of the units *cachetail@NAME* and *cachetail-serve@NAME*.

_/var/lib/cachetail/NAME_
	The journal, unless it is in Kafka.

# EXAMPLES

Start the service, once the configuration has a mapping:

```
sudo cachetail check
sudo systemctl enable --now cachetail
```

Find out why a key is stale:

```
sudo cachetail status
sudo cachetail explain user:42
sudo cachetail dlq list --summary
```

# SEE ALSO

*cachetail.conf*(5), and the manual in _share/doc/cachetail_ under the installation's prefix.
