package ginmw

import (
	"reflect"

	"github.com/gin-gonic/gin"
)

// gateHandler is the RateLimit or the Rules middleware, and guardHandler is Idempotent. Each
// is mounted as its serve method. All values of one method share its code, by whose address
// leadsToGuard can recognise them.
type (
	gateHandler  gin.HandlerFunc
	guardHandler gin.HandlerFunc
)

func (h gateHandler) serve(c *gin.Context)  { h(c) }
func (h guardHandler) serve(c *gin.Context) { h(c) }

var (
	gateCode  = reflect.ValueOf(gateHandler(nil).serve).Pointer()
	guardCode = reflect.ValueOf(guardHandler(nil).serve).Pointer()

	// Gin has no method that returns the rest of a chain, so these fields are read.
	chainField, _    = reflect.TypeFor[gin.Context]().FieldByName("handlers")
	positionField, _ = reflect.TypeFor[gin.Context]().FieldByName("index")
)

// leadsToGuard reports whether c.Next is certain to reach the Idempotent middleware, with
// only Belay's gates on the way. It is false for a version of gin that lacks those fields.
func leadsToGuard(c *gin.Context) bool {
	if chainField.Type != reflect.TypeFor[gin.HandlersChain]() || positionField.Type != reflect.TypeFor[int8]() {
		return false
	}
	fields := reflect.ValueOf(c).Elem()
	chain := fields.FieldByIndex(chainField.Index)
	for i := int(fields.FieldByIndex(positionField.Index).Int()) + 1; i < chain.Len(); i++ {
		if code := chain.Index(i).Pointer(); code != gateCode {
			return code == guardCode
		}
	}
	return false
}
