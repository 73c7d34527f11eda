package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/belay/belay/core/idempotent"
)

// watchInterval is how often the topics are checked, and how long a check can take.
const watchInterval = 5 * time.Second

// subscription is what a client was told to consume.
type subscription struct {
	group   string
	topics  []string // sorted
	isRegex bool
}

func subscriptionOf(client *kgo.Client) subscription {
	group, _ := client.OptValue(kgo.ConsumerGroup).(string)
	topics, _ := client.OptValue(kgo.ConsumeTopics).([]string)
	isRegex, _ := client.OptValue(kgo.ConsumeRegex).(bool)
	return subscription{group: group, topics: slices.Sorted(slices.Values(topics)), isRegex: isRegex}
}

// String is the same in every instance, and in every release: dead letters are marked with it.
func (s subscription) String() string { return fmt.Sprintf("kafka %q %q", s.group, s.topics) }

// watchTopics reports a topic that does not exist, and brokers that do not answer, until ctx
// ends. The client waits for both and says nothing.
func watchTopics(ctx context.Context, c *idempotent.Consumer, client *kgo.Client, s subscription) {
	ticks := time.Tick(watchInterval)
	for first := true; ; first = false {
		missing, err := missingTopics(ctx, client, s)
		// The client needs a moment to match its expressions against the topics.
		matchesNothing := s.isRegex && !first && len(client.GetConsumeTopics()) == 0
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			c.Alert(ctx, idempotent.AlertBrokerAway, fmt.Errorf("kafka: %w", err))
		case matchesNothing:
			c.Alert(ctx, idempotent.AlertMissingTopic, fmt.Errorf("kafka: no topic matches %q", s.topics))
		case len(missing) > 0:
			c.Alert(ctx, idempotent.AlertMissingTopic, fmt.Errorf("kafka: the brokers have no topic %q", missing))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func missingTopics(ctx context.Context, client *kgo.Client, s subscription) (missing []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, watchInterval)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // Nil would ask for all of them.
	if !s.isRegex {
		for _, topic := range s.topics {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
		}
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		if topic.Topic != nil && errors.Is(kerr.ErrorForCode(topic.ErrorCode), kerr.UnknownTopicOrPartition) {
			missing = append(missing, *topic.Topic)
		}
	}
	return missing, nil
}
