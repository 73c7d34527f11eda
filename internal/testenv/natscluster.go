package testenv

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// NATSCluster is three nats-server processes on loopback ports, which end with their test.
// Its Stream has a replica on each, and its URL lists them all.
type NATSCluster struct {
	Stream

	t     T
	nodes map[string]*natsNode // by the server's name
}

type natsNode struct {
	process
	args []string
}

func (n *natsNode) start() error {
	return n.launch(exec.Command("nats-server", n.args...), "Listening for route connections") //nolint:gosec // The arguments are this package's.
}

// StartNATSCluster starts a cluster of the test's own, and creates a stream on it.
func StartNATSCluster(t T) *NATSCluster {
	t.Helper()
	needServer(t, "nats")
	needProgram(t, "nats-server")
	const size = 3
	var urls, routes []string
	c := &NATSCluster{t: t, nodes: make(map[string]*natsNode)}
	for range size {
		routes = append(routes, "nats://127.0.0.1:"+freePort(t))
	}
	for i, route := range routes {
		name, port := fmt.Sprint("node", i), freePort(t)
		node := &natsNode{process: process{dir: t.TempDir()}}
		node.args = []string{
			"--name", name, "--addr", "127.0.0.1", "--port", port, "--jetstream", "--store_dir", node.dir,
			"--cluster_name", "belay", "--cluster", route, "--routes", strings.Join(routes, ","),
		}
		t.Cleanup(node.Kill)
		Eventually(t, "nats-server to have its ports", node.start)
		c.nodes[name] = node
		urls = append(urls, "nats://127.0.0.1:"+port)
	}
	c.Stream = Stream{strings.Join(urls, ","), freshName()}
	js := c.Connect(t)
	Eventually(t, "the cluster to elect a leader", func() error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, c.config())
		return err
	})
	return c
}

// KillLeader kills the node that leads a stream or, if consumer is not empty, the node that
// leads that consumer of the stream. It first waits until every replica is up to date.
// The function that it returns starts the node again.
func (c *NATSCluster) KillLeader(stream, consumer string) (restart func()) {
	c.t.Helper()
	js := c.Connect(c.t)
	defer js.Conn().Close()
	var leader *natsNode
	Eventually(c.t, "a leader with all its replicas", func() error {
		group, err := raftGroup(js, stream, consumer)
		if err != nil {
			return err
		}
		for _, replica := range group.Replicas {
			if !replica.Current {
				return fmt.Errorf("%s is behind", replica.Name)
			}
		}
		leader = c.nodes[group.Leader]
		if leader == nil {
			return errors.New("there is no leader")
		}
		return nil
	})
	leader.Kill()
	return func() { Eventually(c.t, "nats-server to have its ports again", leader.start) }
}

func raftGroup(js jetstream.JetStream, stream, consumer string) (*jetstream.ClusterInfo, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if consumer == "" {
		s, err := js.Stream(ctx, stream)
		if err != nil {
			return nil, err
		}
		return s.CachedInfo().Cluster, nil
	}
	durable, err := js.Consumer(ctx, stream, consumer)
	if err != nil {
		return nil, err
	}
	return durable.CachedInfo().Cluster, nil
}
