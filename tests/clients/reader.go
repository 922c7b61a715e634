// Reads through `cachetail serve` with go-redis, and prints what it got as JSON.
// Usage: reader ADDRESS PASSWORD PROTOCOL
package main

import (
	"context"
	"encoding/json"
	"os"
	"strconv"

	"github.com/redis/go-redis/v9"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{
		Addr: os.Args[1], Password: os.Args[2], Protocol: must(strconv.Atoi(os.Args[3])),
	})
	pipeline := client.Pipeline()
	user := pipeline.Get(ctx, "name:1")
	exists := pipeline.Exists(ctx, "name:1", "name:9000")
	must(pipeline.Exec(ctx))
	json.NewEncoder(os.Stdout).Encode([]any{
		user.Val(),
		exists.Val(),
		must(client.MGet(ctx, "name:2", "name:9000").Result()),
		must(client.HGetAll(ctx, "card:1").Result()),
		client.Get(ctx, "name:9000").Err() == redis.Nil,
	})
}
