// Updates rows FIRST to FIRST+COUNT-1, one a transaction, on a fixed schedule, and prints the median
// and the 99th percentile of the seconds from when each was due to when Redis reports its key gone.
// A writer that falls behind does not shift the schedule, so stalls count in full.
//
// Usage: latency MYSQL_SOCKET REDIS_ADDRESS TABLE PREFIX FIRST COUNT PER_SECOND
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/gomodule/redigo/redis"
)

const writers = 8

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	socket, address, table, prefix := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	first, count := must(strconv.Atoi(os.Args[5])), must(strconv.Atoi(os.Args[6]))
	interval := time.Second / time.Duration(must(strconv.Atoi(os.Args[7])))

	deletes := redis.PubSubConn{Conn: must(redis.Dial("tcp", address))}
	must(0, deletes.Subscribe("__keyevent@0__:del"))
	deletes.Receive()

	ids := make(chan int, count)
	for range writers {
		connection := must(client.Connect(socket, "root", "", "app"))
		go func() {
			for id := range ids {
				update := fmt.Sprintf("UPDATE %s SET visits = visits + 1 WHERE id = %d", table, id)
				must(connection.Execute(update)).Close()
			}
		}()
	}
	start := time.Now()
	due := func(id int) time.Time { return start.Add(time.Duration(id-first) * interval) }
	go func() {
		for id := first; id < first+count; id++ {
			for time.Until(due(id)) > 0 { // Go's own timers are too coarse
				pause := syscall.NsecToTimespec(int64(time.Until(due(id))))
				_ = syscall.Nanosleep(&pause, nil)
			}
			ids <- id
		}
	}()

	var seconds []float64
	for len(seconds) < count {
		switch message := deletes.ReceiveWithTimeout(time.Minute).(type) {
		case error:
			log.Fatalf("%d of %d keys went: %v", len(seconds), count, message)
		case redis.Message:
			if id, ok := strings.CutPrefix(string(message.Data), prefix); ok {
				seconds = append(seconds, time.Since(due(must(strconv.Atoi(id)))).Seconds())
			}
		}
	}
	slices.Sort(seconds)
	fmt.Println(seconds[count/2], seconds[count*99/100])
}
