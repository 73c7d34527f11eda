package sqlstore

import "context"

// txHooks is what other parts of the package attach to an effect's transaction.
type txHooks struct{}

// handedOut is called each time that [Tx] or [DriverTx] gives the transaction to the effect.
func (*txHooks) handedOut(context.Context) {}

// beforeCommit is called when the effect has succeeded. Its error fails the effect.
func (*txHooks) beforeCommit() error { return nil }

// afterCommit is called once the commit is certain, and its connection has been given back.
func (*txHooks) afterCommit(context.Context) {}
