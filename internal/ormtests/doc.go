// Package ormtests runs ordinary repository code through sqlstore.Join and pgxstore.Join, with
// the libraries that services use. It is a package of its own because they are slow to compile.
package ormtests
