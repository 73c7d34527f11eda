package redisstore

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheChecksumIsThatOfRedisCluster(t *testing.T) {
	if got := crc16(0, "123456789"); got != 0x31c3 { // The check value in the Cluster specification.
		t.Errorf("got %#x", got)
	}
}

func TestACompanionIsInItsCountersSlot(t *testing.T) {
	for i := range 20_000 {
		key := fmt.Sprint("belay:limit:1:api:", i)
		companion := companionKey(key, fmt.Sprint(":call:", i*i))
		if !strings.HasPrefix(companion, key) || crc16(0, companion)%slots != crc16(0, key)%slots {
			t.Fatalf("%s is not beside %s", companion, key)
		}
	}
}
