package testenv

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is an empty Kafka topic that lasts as long as its test, as does the consumer
// group of the same name.
type Topic struct {
	Brokers []string
	// Name is the topic's. Dead is that of another, with one partition.
	Name, Dead string
	// Session is the shortest session time-out that a test should ask for.
	Session time.Duration

	partitions int32
}

// Kafka creates a topic on the brokers that BELAY_TEST_KAFKA lists, with commas between
// them. If it is not set, Kafka is [FakeKafka].
func Kafka(t T, partitions int32) Topic {
	t.Helper()
	needServer(t, "kafka")
	brokers := os.Getenv("BELAY_TEST_KAFKA")
	if brokers == "" {
		topic, _ := FakeKafka(t, partitions)
		return topic
	}
	return createTopic(t, strings.Split(brokers, ","), partitions, 6*time.Second)
}

// FakeKafka creates a topic on a kfake cluster, which runs in this process.
func FakeKafka(t T, partitions int32) (Topic, *kfake.Cluster) {
	t.Helper()
	needServer(t, "kafka")
	cluster, err := kfake.NewCluster(kfake.GroupMinSessionTimeout(time.Second))
	must(t, err)
	t.Cleanup(cluster.Close)
	return createTopic(t, cluster.ListenAddrs(), partitions, time.Second), cluster
}

func createTopic(t T, brokers []string, partitions int32, session time.Duration) Topic {
	t.Helper()
	name := freshName()
	topic := Topic{Brokers: brokers, Name: name, Dead: name + "_dead", Session: session, partitions: partitions}
	admin := topic.Client(t)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{
		{Topic: topic.Name, NumPartitions: partitions, ReplicationFactor: -1},
		{Topic: topic.Dead, NumPartitions: 1, ReplicationFactor: -1},
	}
	created, err := create.RequestWith(ctx, admin)
	must(t, err)
	for _, result := range created.Topics {
		must(t, kerr.ErrorForCode(result.ErrorCode))
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		topics := kmsg.NewPtrDeleteTopicsRequest()
		topics.TopicNames = []string{topic.Name, topic.Dead}
		topics.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &topic.Name}, {Topic: &topic.Dead}}
		for _, request := range []kmsg.Request{&kmsg.DeleteGroupsRequest{Groups: []string{name}}, topics} {
			if _, err := admin.Request(ctx, request); err != nil {
				t.Errorf("deleting %s: %v", name, err)
			}
		}
	})
	return topic
}

// Client returns a new client, which closes with the test.
func (k Topic) Client(t T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(k.Brokers...))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Committed returns the offsets that the topic's group has committed, by partition.
func (k Topic) Committed(ctx context.Context, client *kgo.Client) (map[int32]int64, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = k.Name
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	offsets := make(map[int32]int64)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets, nil
}

// Lag returns how many of the topic's offsets its group has not committed.
func (k Topic) Lag(ctx context.Context, client *kgo.Client) (lag int, err error) {
	committed, err := k.Committed(ctx, client)
	if err != nil {
		return 0, err
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: k.Name}}
	for number := range k.partitions {
		latest := kmsg.NewListOffsetsRequestTopicPartition()
		latest.Partition, latest.Timestamp = number, -1
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, latest)
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return 0, err
	}
	for _, p := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			return 0, err
		}
		lag += int(p.Offset - max(committed[p.Partition], 0))
	}
	return lag, nil
}
