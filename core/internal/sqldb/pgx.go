package sqldb

import (
	"context"
	"database/sql"
	"reflect"

	"github.com/belay/belay/core/internal/dialect"
)

// pgxConn is the *pgx.Conn behind a connection of pgx's driver for database/sql.
//
// pgx can do two things for which database/sql has no method. It can send several statements in
// one round trip, and it remembers what the server last said of the session. This module cannot
// import pgx, so it calls those exported methods by reflection. With any other driver, or with
// one that has been wrapped, the store does without them.
type pgxConn struct {
	owner   *sql.Conn
	conn    reflect.Value
	session pgxSession
}

// pgxSession is a *pgconn.PgConn.
type pgxSession interface {
	IsClosed() bool
	TxStatus() byte
	ParameterStatus(name string) string
	CustomData() map[string]any
}

// pgxBehind returns nil unless driverConn, which is the driver's side of owner, is pgx's.
func pgxBehind(owner *sql.Conn, driverConn any) *pgxConn {
	adapter := reflect.ValueOf(driverConn)
	if adapter.Kind() != reflect.Pointer || adapter.Type().Elem().PkgPath() != "github.com/jackc/pgx/v5/stdlib" {
		return nil
	}
	conn := adapter.MethodByName("Conn").Call(nil)[0]
	session, ok := reflect.TypeAssert[pgxSession](conn.MethodByName("PgConn").Call(nil)[0])
	if !ok {
		return nil
	}
	return &pgxConn{owner: owner, conn: conn, session: session}
}

// wasLostAfterEnding reports whether the connection has been lost, and the server had said by then
// that the marked transaction was over. Nothing else may be using the connection.
func (c *pgxConn) wasLostAfterEnding(place dialect.Place) bool {
	return c.session.IsClosed() && place.ShowsEnded(c.session.TxStatus(), c.session.ParameterStatus("application_name"))
}

// runSteps runs steps in one round trip, and returns the first of their errors.
//
// pgx prepares all of a batch before it runs any of it, and the first step may be what gives the
// role the right to prepare the next. So a connection first runs the steps with oneByOne.
func (c *pgxConn) runSteps(ctx context.Context, steps []dialect.Step, oneByOne func() error) error {
	last := steps[len(steps)-1].Query
	var prepared bool
	var err error
	c.locked(func() {
		notes := c.session.CustomData()
		prepared = notes[last] != nil && !c.session.IsClosed()
		if !prepared {
			return
		}
		err = c.sendBatch(ctx, steps)
		if err != nil {
			delete(notes, last) // pgx forgets a statement that has failed.
		}
	})
	if prepared {
		return err
	}
	if err := oneByOne(); err != nil {
		return err
	}
	c.locked(func() { c.session.CustomData()[last] = true })
	return nil
}

// locked calls use while database/sql leaves the connection alone, unless it has been closed.
func (c *pgxConn) locked(use func()) {
	_ = c.owner.Raw(func(any) error {
		use()
		return nil
	})
}

func (c *pgxConn) sendBatch(ctx context.Context, steps []dialect.Step) (err error) {
	send := c.conn.MethodByName("SendBatch")
	batch := reflect.New(send.Type().In(1).Elem())
	queue := batch.MethodByName("Queue")
	for _, step := range steps {
		queue.CallSlice([]reflect.Value{reflect.ValueOf(step.Query), reflect.ValueOf(step.Args)})
	}

	results := send.Call([]reflect.Value{reflect.ValueOf(ctx), batch})[0]
	next := results.MethodByName("Exec")
	for i := 0; i < len(steps) && err == nil; i++ {
		returned := next.Call(nil)
		tag := returned[0].Interface().(interface{ RowsAffected() int64 })
		stepErr, _ := reflect.TypeAssert[error](returned[1])
		err = steps[i].Interpret(tag.RowsAffected(), stepErr)
	}
	closeErr := results.Interface().(interface{ Close() error }).Close()
	if err != nil {
		return err
	}
	return closeErr
}
