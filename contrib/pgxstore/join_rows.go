package pgxstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/belay/belay/core/sqlstore/driver"
)

// bufferedRows is a result in memory, in the form in which the server sent it.
//
// It is decoded with its connection's type map, which has the program's own types. That map is not
// safe for concurrent use, and serves another effect once this one ends. So all decoding is done
// inside [driver.Joined.Exclusive].
type bufferedRows struct {
	pgx.Rows // the closed source, for any method that a later pgx adds
	joined   driver.Joined
	types    *pgtype.Map
	fields   []pgconn.FieldDescription
	tag      pgconn.CommandTag
	err      error

	left int // rows
	// blocks hold the rows, so that none is copied as more are read. Each value is its length in four
	// bytes, or nullLength, and then its bytes.
	blocks  [][]byte
	current [][]byte // nil before the first row and after the last

	// scanRow is the method scan, and dest its argument. A closure would cost each row an allocation.
	scanRow func() error
	dest    []any
	plans   []scanPlan
}

const (
	nullLength   = math.MaxUint32
	maxBlockSize = 16 << 10
)

type scanPlan struct {
	pgtype.ScanPlan
	target reflect.Type
}

// fill reads and closes source. It takes the size of the result from room.
func (r *bufferedRows) fill(source pgx.Rows, room *int64) error {
	defer source.Close()
	r.Rows, r.types, r.fields = source, source.TypeMap(), slices.Clone(source.FieldDescriptions())
	for source.Next() {
		*room -= int64(r.add(source.RawValues()))
		if *room < 0 {
			return fmt.Errorf("pgxstore: %w; read it in pages or through sqlstore.Outside, or see sqlstore.WithMaxResultSize", driver.ErrResultTooLarge)
		}
	}
	r.tag = source.CommandTag()
	return source.Err()
}

// add appends a row, and returns its size.
func (r *bufferedRows) add(values [][]byte) (size int) {
	for _, value := range values {
		size += 4 + len(value)
	}
	var block []byte
	if n := len(r.blocks); n > 0 {
		block = r.blocks[n-1]
	}
	if block == nil || cap(block)-len(block) < size {
		block = make([]byte, 0, max(size, min(4*cap(block), maxBlockSize)))
		r.blocks = append(r.blocks, nil)
	}
	for _, value := range values {
		length := uint32(len(value))
		if value == nil {
			length = nullLength
		}
		block = append(binary.BigEndian.AppendUint32(block, length), value...)
	}
	r.blocks[len(r.blocks)-1] = block
	r.left++
	return size
}

func (r *bufferedRows) Next() bool {
	if r.left == 0 {
		r.Close()
		return false
	}
	r.left--
	if r.current == nil {
		r.current = make([][]byte, len(r.fields))
	}
	if len(r.blocks[0]) == 0 && len(r.blocks) > 1 {
		r.blocks = r.blocks[1:]
	}
	rest := r.blocks[0]
	for i := range r.current {
		length := binary.BigEndian.Uint32(rest)
		r.current[i], rest = nil, rest[4:]
		if length != nullLength {
			r.current[i], rest = rest[:length:length], rest[length:]
		}
	}
	r.blocks[0] = rest
	return true
}

func (r *bufferedRows) Close() { r.left, r.blocks, r.current = 0, nil, nil }

func (r *bufferedRows) Err() error                                   { return r.err }
func (r *bufferedRows) CommandTag() pgconn.CommandTag                { return r.tag }
func (r *bufferedRows) FieldDescriptions() []pgconn.FieldDescription { return r.fields }
func (r *bufferedRows) RawValues() [][]byte                          { return r.current }
func (r *bufferedRows) TypeMap() *pgtype.Map                         { return r.types }

// Conn returns nil, as the rows hold no connection.
func (r *bufferedRows) Conn() *pgx.Conn { return nil }

// endOn closes the rows after an error, as pgx's own do.
func (r *bufferedRows) endOn(err error) error {
	if err != nil && r.err == nil {
		r.err = err
		r.Close()
	}
	return err
}

var errNoRow = errors.New("pgxstore: there is no row to read")

func (r *bufferedRows) Scan(dest ...any) error {
	if r.current == nil {
		return r.endOn(errNoRow)
	}
	if len(dest) == 1 {
		if scanner, ok := dest[0].(pgx.RowScanner); ok {
			return r.endOn(scanner.ScanRow(r))
		}
	}
	if len(dest) != len(r.fields) {
		return r.endOn(fmt.Errorf("pgxstore: the row has %d columns, and Scan was given %d places", len(r.fields), len(dest)))
	}
	if r.plans == nil {
		r.plans, r.scanRow = make([]scanPlan, len(dest)), r.scan
	}
	r.dest = dest
	return r.endOn(r.joined.Exclusive(r.scanRow))
}

func (r *bufferedRows) scan() error {
	for i, target := range r.dest {
		if target == nil {
			continue
		}
		field, plan := &r.fields[i], &r.plans[i]
		if t := reflect.TypeOf(target); plan.target != t {
			*plan = scanPlan{r.types.PlanScan(field.DataTypeOID, field.Format, target), t}
		}
		if err := plan.Scan(r.current[i], target); err != nil {
			return pgx.ScanArgError{ColumnIndex: i, FieldName: field.Name, Err: err}
		}
	}
	return nil
}

func (r *bufferedRows) Values() ([]any, error) {
	if r.current == nil {
		return nil, errNoRow
	}
	values := make([]any, len(r.fields))
	err := r.joined.Exclusive(func() (err error) {
		for i, field := range r.fields {
			raw := r.current[i]
			known, isKnown := r.types.TypeForOID(field.DataTypeOID)
			switch {
			case raw == nil:
			case isKnown:
				values[i], err = known.Codec.DecodeValue(r.types, field.DataTypeOID, field.Format, raw)
			case field.Format == pgx.TextFormatCode:
				values[i] = string(raw)
			default:
				values[i] = slices.Clone(raw)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, r.endOn(err)
	}
	return values, nil
}

// firstRow is the [pgx.Row] of some rows.
type firstRow struct{ rows pgx.Rows }

func (r firstRow) Scan(dest ...any) error {
	defer r.rows.Close()
	if r.rows.Next() {
		return r.rows.Scan(dest...)
	}
	if err := r.rows.Err(); err != nil {
		return err
	}
	return pgx.ErrNoRows
}

// bufferedBatch is the results of a batch, in memory.
type bufferedBatch struct {
	pgx.BatchResults // the closed source, for any method that a later pgx adds
	// queued and results are those that have not been read. After the last result comes err.
	queued  []*pgx.QueuedQuery
	results []*bufferedRows
	err     error
}

// fill reads and closes source.
func (b *bufferedBatch) fill(source pgx.BatchResults, joined driver.Joined) error {
	b.BatchResults = source
	room := joined.MaxResultSize()
	var firstErr error
	// All are read even after an error, or Close would call the callbacks of the rest.
	for range b.queued {
		rows, err := source.Query()
		result := &bufferedRows{joined: joined}
		if err == nil {
			err = result.fill(rows, &room)
		}
		if firstErr == nil {
			firstErr = err
		}
		if firstErr == nil {
			b.results = append(b.results, result)
		}
	}
	return cmp.Or(firstErr, source.Close())
}

func (b *bufferedBatch) Query() (pgx.Rows, error) {
	if len(b.results) == 0 {
		err := b.err
		if err == nil {
			err = errors.New("pgxstore: the batch has no more results")
		}
		return &bufferedRows{err: err}, err
	}
	rows := b.results[0]
	b.results, b.queued = b.results[1:], b.queued[1:]
	return rows, nil
}

func (b *bufferedBatch) Exec() (pgconn.CommandTag, error) {
	rows, err := b.Query()
	return rows.CommandTag(), err
}

func (b *bufferedBatch) QueryRow() pgx.Row {
	rows, _ := b.Query() // The rows have the error too.
	return firstRow{rows}
}

// Tx returns nil, as a batch inside an effect cannot begin a transaction.
func (b *bufferedBatch) Tx() pgx.Tx { return nil }

// Close calls the callbacks of the queries that have not been read.
func (b *bufferedBatch) Close() error {
	for len(b.results) > 0 {
		unread := len(b.results)
		if callback := b.queued[0].Fn; callback != nil {
			if err := callback(b); err != nil {
				b.results, b.err = nil, err
			}
		}
		if len(b.results) == unread {
			b.results, b.queued = b.results[1:], b.queued[1:]
		}
	}
	return b.err
}
