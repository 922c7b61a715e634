// A shop on the models that goctl generates. The arguments are ADDRESS MYSQL_SOCKET REDIS_ADDRESS.
package main

//go:generate go run -mod=mod github.com/zeromicro/go-zero/tools/goctl model mysql ddl --src schema.sql --database shop --cache --dir model

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"

	"github.com/zeromicro/go-zero/core/stores/cache"
	"github.com/zeromicro/go-zero/core/stores/redis"
	"github.com/zeromicro/go-zero/core/stores/sqlx"

	"shop/model"
)

func page(path string, find func(*http.Request) (any, error)) {
	http.HandleFunc(path, func(out http.ResponseWriter, request *http.Request) {
		row, err := find(request)
		if err != nil && !errors.Is(err, model.ErrNotFound) {
			out.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintln(out, row, err)
	})
}

func number(request *http.Request, name string) int64 {
	value, _ := strconv.ParseInt(request.FormValue(name), 10, 64)
	return value
}

func main() {
	database := sqlx.NewMysql("root@unix(" + os.Args[2] + ")/shop")
	nodes := cache.CacheConf{{RedisConf: redis.RedisConf{Host: os.Args[3], Type: "node", NonBlock: true}, Weight: 100}}
	users, items := model.NewUserModel(database, nodes), model.NewOrderItemModel(database, nodes)

	page("/user", func(r *http.Request) (any, error) {
		return users.FindOne(r.Context(), number(r, "id"))
	})
	page("/mobile", func(r *http.Request) (any, error) {
		return users.FindOneByMobile(r.Context(), r.FormValue("mobile"))
	})
	page("/item", func(r *http.Request) (any, error) {
		return items.FindOne(r.Context(), number(r, "id"))
	})
	page("/line", func(r *http.Request) (any, error) {
		return items.FindOneByOrderIdProductId(r.Context(), number(r, "order"), number(r, "product"))
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
