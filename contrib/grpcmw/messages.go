package grpcmw

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/belay/belay/core/request"
)

// asProto returns a call's message as protobuf, or nil if it is for another codec.
func asProto(message any) proto.Message {
	switch m := message.(type) {
	case proto.Message:
		return m
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(m)
	}
	return nil
}

// descriptorOf returns the description of a method, or nil if the program has none.
func descriptorOf(fullMethod string) protoreflect.MethodDescriptor {
	name := strings.ReplaceAll(strings.TrimPrefix(fullMethod, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	method, _ := found.(protoreflect.MethodDescriptor)
	return method
}

func hasNoSideEffects(fullMethod string) bool {
	if strings.HasPrefix(fullMethod, "/grpc.health.v1.Health/") {
		return true
	}
	method := descriptorOf(fullMethod)
	if method == nil {
		return false
	}
	options, _ := method.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}

// canonicalRequest returns the request's message as its fingerprint sees it.
func (c *call) canonicalRequest(int64) ([]byte, error) {
	message := asProto(c.Request)
	if message == nil {
		refusal := &request.Refusal{Status: http.StatusInternalServerError, Code: request.CodeInternal, Detail: "The call cannot be guarded."}
		return nil, fmt.Errorf("grpcmw: Idempotent needs protobuf messages, and %s takes a %T: %w", c.FullMethod, c.Request, refusal)
	}
	return canonical(message)
}

func (c *call) replySize() int64 {
	if c.err != nil {
		return 0
	}
	return int64(proto.Size(asProto(c.reply)))
}

// response returns the answer in the form that is stored. With a status below 400, the body is the
// marshalled reply. With any other, it is a marshalled google.rpc.Status.
func (c *call) response(limit int) request.Response {
	r := request.Response{Status: c.httpStatus(nil), Header: c.metadata.asHeader()}
	message := asProto(c.reply)
	if c.err != nil {
		message = statusOf(c.err).Proto()
	}
	if message == nil || limit == 0 {
		r.Partial = true
		return r
	}
	var err error
	r.Body, err = proto.Marshal(message)
	r.Partial = err != nil // gRPC cannot send it either, but the handler's work is done.
	return r
}

// respond is the reverse of response.
func (c *call) respond(r request.Response) {
	c.metadata.replace(r.Header)
	c.reply, c.err = nil, nil
	if r.Status == 0 {
		return
	}
	failure := new(statuspb.Status)
	var message proto.Message = failure
	if r.Status < http.StatusBadRequest {
		message = newReply(c.FullMethod)
	}
	switch err := proto.Unmarshal(r.Body, message); {
	case err != nil:
		c.err = status.Errorf(codes.Internal, "The call was carried out, but its stored reply is not a %s.", proto.MessageName(message))
	case r.Status < http.StatusBadRequest:
		c.reply = message
	default:
		failure.Code = cmp.Or(failure.Code, int32(codes.Unknown))
		c.err = status.ErrorProto(failure)
	}
}

// newReply returns an empty message of the type that a method returns. If the program has not
// registered that type, any message will do, since it passes on the fields that it does not know.
func newReply(fullMethod string) proto.Message {
	if method := descriptorOf(fullMethod); method != nil {
		if replyType, err := protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName()); err == nil {
			return replyType.New().Interface()
		}
	}
	return new(emptypb.Empty)
}

// messages returns the request and the reply for the log.
func (c *call) messages() (requestMessage, reply any) {
	if c.err != nil {
		return loggable(c.Request), nil
	}
	return loggable(c.Request), loggable(c.reply)
}

func loggable(message any) any {
	if m := asProto(message); m != nil {
		return protoJSON{m}
	}
	return message
}

// protoJSON gives a message protobuf's JSON form. The message is embedded so that the redactor
// still finds its debug_redact fields.
type protoJSON struct{ proto.Message }

func (m protoJSON) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(m.Message)
}
