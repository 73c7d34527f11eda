module github.com/belay/belay/contrib/echo5mw

go 1.26.0

require github.com/labstack/echo/v5 v5.4.7

require (
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)
