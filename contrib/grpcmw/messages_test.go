package grpcmw

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// bank describes a service that has no generated code.
var bank = registerFile(`name: "bank.proto" package: "bank" syntax: "proto3"
	message_type {
		name: "Visit"
		field { name: "user" number: 1 type: TYPE_STRING }
		field { name: "first_pet" number: 2 type: TYPE_STRING options { debug_redact: true } }
		field { name: "password" number: 3 type: TYPE_STRING }
	}
	service {
		name: "Bank"
		method { name: "Open" input_type: ".bank.Visit" output_type: ".bank.Visit" }
		method { name: "Look" input_type: ".bank.Visit" output_type: ".bank.Visit" options { idempotency_level: NO_SIDE_EFFECTS } }
	}`)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func registerFile(text string) protoreflect.FileDescriptor {
	var described descriptorpb.FileDescriptorProto
	must(prototext.Unmarshal([]byte(text), &described))
	file, err := protodesc.NewFile(&described, nil)
	must(err)
	must(protoregistry.GlobalFiles.RegisterFile(file))
	return file
}

func visit(text string) proto.Message {
	message := dynamicpb.NewMessage(bank.Messages().ByName("Visit"))
	must(prototext.Unmarshal([]byte(text), message))
	return message
}

func echo(_ context.Context, message any) (any, error) { return message, nil }

func method(name string) *grpc.UnaryServerInfo {
	return &grpc.UnaryServerInfo{FullMethod: "/bank.Bank/" + name}
}

func withKey(t *testing.T) context.Context {
	return metadata.NewIncomingContext(t.Context(), metadata.Pairs(keyMetadata, "k"))
}

func TestLoggedMessagesHonourDebugRedact(t *testing.T) {
	var log bytes.Buffer
	logger := Logger(slog.New(slog.NewJSONHandler(&log, nil)), web.WithBodies(1000))
	_, err := logger(t.Context(), visit(`user: "ann" first_pet: "Rex the Third" password: "quince7204Lw"`), method("Open"),
		func(ctx context.Context, message any) (any, error) {
			web.Log(ctx).Info("could not parse quince7204Lw")
			return message, nil
		})
	if got := log.String(); err != nil || strings.Count(got, "ann") != 2 || strings.Contains(got, "Rex") || strings.Contains(got, "quince") {
		t.Errorf("got %v, and the log:\n%s", err, got)
	}
}

func TestAMethodWithNoSideEffectsNeedsNoKey(t *testing.T) {
	guard := Idempotent(idempotent.NewMemoryStore())
	_, lookErr := guard(t.Context(), visit(""), method("Look"), echo)
	_, openErr := guard(t.Context(), visit(""), method("Open"), echo)
	if lookErr != nil || status.Code(openErr) != codes.InvalidArgument {
		t.Errorf("Look got %v, and Open got %v", lookErr, openErr)
	}
}

func TestAReplyOfATypeThatIsNotRegisteredIsReplayed(t *testing.T) {
	guard, want := Idempotent(idempotent.NewMemoryStore()), visit(`user: "ann"`)
	for range 2 {
		reply, err := guard(withKey(t), want, method("Open"), echo)
		must(err)
		wire, err := proto.Marshal(reply.(proto.Message))
		must(err)
		got := visit("")
		must(proto.Unmarshal(wire, got))
		if !proto.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	}
}

func TestAMessageThatIsNotProtobufIsRefusedLoudly(t *testing.T) {
	var log bytes.Buffer
	logger, guard := Logger(slog.New(slog.NewJSONHandler(&log, nil))), Idempotent(idempotent.NewMemoryStore())
	_, err := logger(withKey(t), "text", method("Open"), func(ctx context.Context, message any) (any, error) {
		return guard(ctx, message, method("Open"), echo)
	})
	if status.Code(err) != codes.Internal || !strings.Contains(log.String(), "needs protobuf messages") {
		t.Errorf("got %v, and the log:\n%s", err, &log)
	}
}
