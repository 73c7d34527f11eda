package ginmw

import (
	"reflect"

	"github.com/gin-gonic/gin"
)

// guardHandler is the Idempotent middleware, which is mounted as its serve method. All values
// of one method share its code, by whose address leadsToGuard can recognise them.
type guardHandler gin.HandlerFunc

func (h guardHandler) serve(c *gin.Context) { h(c) }

var (
	guardCode = reflect.ValueOf(guardHandler(nil).serve).Pointer()

	// Gin has no method that returns the rest of a chain, so these fields are read.
	chainField, _    = reflect.TypeFor[gin.Context]().FieldByName("handlers")
	positionField, _ = reflect.TypeFor[gin.Context]().FieldByName("index")
	canReadChain     = chainField.Type == reflect.TypeFor[gin.HandlersChain]() && positionField.Type == reflect.TypeFor[int8]()
)

// leadsToGuard reports whether the Idempotent middleware is in the rest of the chain. Middleware
// in between can end the chain, but cannot skip a part of it, so the handler is not reached
// without the guard. It is false for a version of gin that lacks those fields.
func leadsToGuard(c *gin.Context) bool {
	if !canReadChain {
		return false
	}
	fields := reflect.ValueOf(c).Elem()
	chain := fields.FieldByIndex(chainField.Index)
	position := int(fields.FieldByIndex(positionField.Index).Int())
	for i := position + 1; i < chain.Len(); i++ {
		if chain.Index(i).Pointer() == guardCode {
			return true
		}
	}
	return false
}
