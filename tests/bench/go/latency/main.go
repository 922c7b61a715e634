// Updates rows FIRST to FIRST+COUNT-1, one a transaction, on a fixed schedule, and prints the median
// and the 99th percentile of the seconds from when each was due to when Redis reports its key gone.
// A writer that falls behind does not shift the schedule, so stalls count in full.
//
// Usage: latency [OPTIONS] MYSQL_SOCKET REDIS_ADDRESS TABLE PREFIX FIRST COUNT PER_SECOND
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"regexp"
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

type report struct {
	key string
	at  time.Time
}

func listen(events redis.PubSubConn, reports chan<- report) {
	for {
		switch message := events.ReceiveWithTimeout(time.Minute).(type) {
		case error:
			log.Fatalf("some keys did not go: %v", message)
		case redis.Message:
			reports <- report{string(message.Data), time.Now()}
		}
	}
}

func main() {
	change := flag.String("change", "", "another statement, without its WHERE")
	pattern := flag.String("key", "", "a regular expression for the keys, whose group is the row")
	keys := flag.Int("keys", 1, "of each row; the last one counts")
	value := flag.String("value", "", "wait until a key is set to a value that has this text")
	flag.Parse()
	socket, address, table, prefix := flag.Arg(0), flag.Arg(1), flag.Arg(2), flag.Arg(3)
	first, count := must(strconv.Atoi(flag.Arg(4))), must(strconv.Atoi(flag.Arg(5)))
	interval := time.Second / time.Duration(must(strconv.Atoi(flag.Arg(6))))
	statement := cmp.Or(*change, "UPDATE "+table+" SET visits = visits + 1")
	key := regexp.MustCompile(cmp.Or(*pattern, "^"+prefix+"([0-9]+)$"))

	channel := "__keyevent@0__:del"
	if *value != "" {
		channel = "__keyevent@0__:set"
	}
	deletes := redis.PubSubConn{Conn: must(redis.Dial("tcp", address))}
	must(0, deletes.Subscribe(channel))
	deletes.Receive()

	ids := make(chan int, count)
	for range writers {
		connection := must(client.Connect(socket, "root", "", "app"))
		go func() {
			for id := range ids {
				must(connection.Execute(fmt.Sprintf("%s WHERE id = %d", statement, id))).Close()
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

	reports := make(chan report, count**keys)
	go listen(deletes, reports)
	values := must(redis.Dial("tcp", address))
	heard := map[int]int{}
	var seconds []float64
	for len(seconds) < count {
		report := <-reports
		found := key.FindStringSubmatch(report.key)
		if found == nil {
			continue
		}
		id := must(strconv.Atoi(found[1]))
		if id < first || id >= first+count ||
			*value != "" && !strings.Contains(must(redis.String(values.Do("GET", report.key))), *value) {
			continue
		}
		if heard[id]++; heard[id] == *keys {
			seconds = append(seconds, report.at.Sub(due(id)).Seconds())
		}
	}
	slices.Sort(seconds)
	fmt.Println(seconds[count/2], seconds[count*99/100])
}
