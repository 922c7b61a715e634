module shop

go 1.21

require (
	github.com/zeromicro/go-zero v1.9.2
	github.com/zeromicro/go-zero/tools/goctl v1.9.2
)
