package redacttests

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/belay/belay/internal/redacttests/patientpb"
)

// asProtoJSON is a message that loggers write with protojson.
type asProtoJSON struct{ proto.Message }

func (m asProtoJSON) MarshalJSON() ([]byte, error) { return protojson.Marshal(m.Message) }

func TestEveryLoggerHonoursDebugRedact(t *testing.T) {
	message := &patientpb.Patient{
		Name: "ada", HomeTown: `"` + secret, Scan: []byte("\a\xff" + secret), Ages: []int32{4207, 4207},
		Parent:  &patientpb.Patient{Contact: &patientpb.Patient_Street{Street: secret}},
		Kin:     map[string]*patientpb.Patient{"name": {Name: "lin", HomeTown: secret}},
		Contact: &patientpb.Patient_Ward{Ward: "north"},
	}
	dynamic := dynamicpb.NewMessage(message.ProtoReflect().Descriptor())
	proto.Merge(dynamic, message)
	eachLogger(t, func(t *testing.T, l logger) {
		for kind, value := range map[string]any{
			"generated": message, "dynamic": dynamic, "in a list": []any{message}, "protojson": asProtoJSON{message},
		} {
			if _, prints := value.(interface{ String() string }); prints && l.name == "zap JSON With" {
				continue // An encoder is handed only the text of a bound Stringer.
			}
			got, bare := readable(l.output("m", "v", value)), l.bare("m", "v", value)
			ok := !strings.Contains(got, secret) && (!strings.Contains(got, "4207") || strings.Contains(got, "0x"))
			for _, kept := range []string{"ada", "lin", "north"} {
				ok = ok && strings.Contains(got, kept) == strings.Contains(bare, kept)
			}
			if !ok {
				t.Errorf("%s: %s", kind, got)
			}
		}
	})
}
