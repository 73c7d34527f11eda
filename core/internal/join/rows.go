package join

import (
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/belay/belay/core/sqlstore/driver"
)

// noLimit has a result read into memory, however large it is.
const noLimit = math.MaxInt64

// columns describes a result set as the real driver did. Libraries such as GORM choose the Go
// types of untyped results by it.
type columns []*sql.ColumnType

func (c columns) Columns() []string {
	names := make([]string, len(c))
	for i, column := range c {
		names[i] = column.Name()
	}
	return names
}

func (c columns) ColumnTypeDatabaseTypeName(i int) string      { return c[i].DatabaseTypeName() }
func (c columns) ColumnTypeScanType(i int) reflect.Type        { return c[i].ScanType() }
func (c columns) ColumnTypeLength(i int) (int64, bool)         { return c[i].Length() }
func (c columns) ColumnTypeNullable(i int) (nullable, ok bool) { return c[i].Nullable() }

func (c columns) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return c[i].DecimalSize()
}

// scanInto copies the current row into values, as the real driver gave it. pointers is scratch
// space of the same length.
func scanInto(rows *sql.Rows, values []sqldriver.Value, pointers []any) error {
	for i := range pointers {
		pointers[i] = (*any)(&values[i])
	}
	return rows.Scan(pointers...)
}

// resultSet is rows in memory. They lie in blocks, so that none is copied as more are read.
type resultSet struct {
	columns
	blocks [][]sqldriver.Value
}

// bufferedRows is a result that no longer needs its connection.
type bufferedRows struct {
	resultSet
	later []resultSet
}

var _ sqldriver.RowsNextResultSet = (*bufferedRows)(nil)

// readAll reads and closes rows.
func readAll(rows *sql.Rows, limit int64) (*bufferedRows, error) {
	defer rows.Close()
	var (
		result bufferedRows
		size   int64
	)
	for first := true; first || rows.NextResultSet(); first = false {
		set, err := readSet(rows, &size, limit)
		if err != nil {
			return nil, err
		}
		if first {
			result.resultSet = set
		} else {
			result.later = append(result.later, set)
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return &result, nil
}

func readSet(rows *sql.Rows, size *int64, limit int64) (resultSet, error) {
	const maxBlockRows = 256
	types, err := rows.ColumnTypes()
	if err != nil {
		return resultSet{}, err
	}
	set, width := resultSet{columns: types}, len(types)
	pointers := make([]any, width)
	stride := max(width, 1) // A row with no columns must still be counted.
	var block []sqldriver.Value
	for blockRows := 1; rows.Next(); {
		if len(block) == cap(block) {
			block = make([]sqldriver.Value, 0, blockRows*stride)
			set.blocks = append(set.blocks, nil)
			blockRows = min(4*blockRows, maxBlockRows)
		}
		block = block[:len(block)+stride]
		set.blocks[len(set.blocks)-1] = block
		row := block[len(block)-stride:]
		if err := scanInto(rows, row, pointers); err != nil {
			return set, err
		}
		*size += sizeOf(row)
		if *size > limit {
			return set, fmt.Errorf("sqlstore: %w: it has over %d bytes; read it in pages or through sqlstore.Outside, or see sqlstore.WithMaxResultSize", driver.ErrResultTooLarge, limit)
		}
	}
	return set, rows.Err()
}

// sizeOf estimates the memory that a row takes.
func sizeOf(row []sqldriver.Value) int64 {
	const perValue = 32
	size := perValue * len(row)
	for _, value := range row {
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return int64(size)
}

func (r *bufferedRows) Next(dest []sqldriver.Value) error {
	if len(r.blocks) > 0 && len(r.blocks[0]) == 0 {
		r.blocks = r.blocks[1:]
	}
	if len(r.blocks) == 0 {
		return io.EOF
	}
	copied := copy(dest, r.blocks[0])
	r.blocks[0] = r.blocks[0][max(copied, 1):]
	return nil
}

func (r *bufferedRows) HasNextResultSet() bool { return len(r.later) > 0 }

func (r *bufferedRows) NextResultSet() error {
	if len(r.later) == 0 {
		return io.EOF
	}
	r.resultSet, r.later = r.later[0], r.later[1:]
	return nil
}

func (r *bufferedRows) Close() error {
	r.blocks, r.later = nil, nil
	return nil
}

// streamedRows passes on the rows of a real connection, one at a time.
type streamedRows struct {
	columns
	rows     *sql.Rows
	pointers []any
	// sql.Rows cannot say whether it has another result set without going to it. So asked is true
	// once it has been made to, and hasNext is what it said.
	asked, hasNext bool
}

var _ sqldriver.RowsNextResultSet = (*streamedRows)(nil)

func stream(rows *sql.Rows) (*streamedRows, error) {
	r := &streamedRows{rows: rows}
	if err := r.describe(); err != nil {
		return nil, errors.Join(err, rows.Close())
	}
	return r, nil
}

func (r *streamedRows) describe() (err error) {
	r.columns, err = r.rows.ColumnTypes()
	r.pointers = make([]any, len(r.columns))
	return err
}

func (r *streamedRows) Next(dest []sqldriver.Value) error {
	if !r.asked && r.rows.Next() {
		return scanInto(r.rows, dest, r.pointers)
	}
	if err := r.rows.Err(); err != nil {
		return err
	}
	return io.EOF
}

func (r *streamedRows) HasNextResultSet() bool {
	if !r.asked {
		r.asked, r.hasNext = true, r.rows.NextResultSet()
	}
	return r.hasNext || r.rows.Err() != nil
}

func (r *streamedRows) NextResultSet() error {
	if !r.HasNextResultSet() {
		return io.EOF
	}
	if err := r.rows.Err(); err != nil {
		return err
	}
	r.asked = false
	return r.describe()
}

func (r *streamedRows) Close() error { return r.rows.Close() }
