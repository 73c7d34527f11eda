module github.com/belay/belay/contrib/rulefile

go 1.26.0

require (
	go.yaml.in/yaml/v4 v4.0.0
	golang.org/x/text v0.44.0
)

require golang.org/x/sys v0.50.0 // indirect
