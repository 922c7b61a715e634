// The fastest hand-made way: a binlog reader that pipelines UNLINK straight to Redis. It has no
// journal, no second pass and no checkpoint.
//
// Usage: handmade MYSQL_PORT USER PASSWORD BINLOG_FILE OFFSET REDIS_ADDRESS TABLE PREFIX
package main

import (
	"log"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/gomodule/redigo/redis"
)

const keysPerCommand, commandsAtOnce = 250, 16

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type reader struct {
	table, prefix string
	keys          chan []any
}

func (r reader) HandleEvent(event *replication.BinlogEvent) error {
	rows, ok := event.Event.(*replication.RowsEvent)
	if !ok || string(rows.Table.Table) != r.table {
		return nil
	}
	keys, last := make([]any, 0, len(rows.Rows)), int64(-1)
	for _, row := range rows.Rows {
		if id := row[0].(int64); id != last {
			keys, last = append(keys, r.prefix+strconv.FormatInt(id, 10)), id
		}
	}
	r.keys <- keys
	return nil
}

// Sends at once when idle, and takes all that has come in the meantime.
func unlink(connection redis.Conn, queue chan []any) {
	for keys := range queue {
		for len(queue) > 0 && len(keys) < keysPerCommand*commandsAtOnce {
			keys = append(keys, <-queue...)
		}
		for first := 0; first < len(keys); first += keysPerCommand {
			must(0, connection.Send("UNLINK", keys[first:min(len(keys), first+keysPerCommand)]...))
		}
		must(connection.Do(""))
	}
}

func main() {
	debug.SetGCPercent(800)
	arguments := os.Args[1:]
	events := reader{arguments[6], arguments[7], make(chan []any, 10000)}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID:                uint32(os.Getpid()) + 1<<30,
		Host:                    "127.0.0.1",
		Port:                    uint16(must(strconv.Atoi(arguments[0]))),
		User:                    arguments[1],
		Password:                arguments[2],
		SynchronousEventHandler: events,
	})
	connection := must(redis.Dial("tcp", arguments[5]))
	offset := uint32(must(strconv.Atoi(arguments[4])))
	must(syncer.StartSync(mysql.Position{Name: arguments[3], Pos: offset}))
	unlink(connection, events.keys)
}
