package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Columns builds the arrays that a bulk statement unnests, row by row, directly in PostgreSQL's binary format.
// pgx would box and plan every element, which costs more than deciding the job does.
type Columns struct {
	Expect int // rows, if known, so that the arrays need not grow

	arrays []array
	next   int
	rows   int
}

// array is a one-dimensional array; the header is completed by Args.
type array []byte

const arrayHeader = 20 // dimensions, has-nulls flag, element type, length, lower bound

// Unnest is a query for the rows of a Columns, given as "id uuid, name text". In the select list unnest streams its
// values; in FROM it would first copy each array.
func Unnest(columns string) string {
	var list []string
	for column := range strings.SplitSeq(columns, ",") {
		name, kind, _ := strings.Cut(strings.TrimSpace(column), " ")
		list = append(list, fmt.Sprintf("unnest($%d::%s[]) AS %s", len(list)+1, kind, name))
	}
	return "SELECT " + strings.Join(list, ", ")
}

// Insert is a statement that inserts the rows of a Columns, given as for Unnest.
func Insert(table, columns string) string {
	var names []string
	for column := range strings.SplitSeq(columns, ",") {
		names = append(names, strings.Fields(column)[0])
	}
	return "INSERT INTO " + table + " (" + strings.Join(names, ", ") + ") " + Unnest(columns)
}

// Row starts the next row. Every row must add the same columns in the same order.
func (c *Columns) Row() *Columns {
	c.next = 0
	c.rows++
	return c
}

// Len is the number of rows.
func (c *Columns) Len() int { return c.rows }

// element appends the length of a value, -1 for NULL, and returns the array for the value to be appended to.
func (c *Columns) element(oid uint32, length int) *array {
	if c.next == len(c.arrays) {
		header := make(array, arrayHeader, arrayHeader+max(c.Expect, 4)*(4+min(max(length, 0), 256)))
		binary.BigEndian.PutUint32(header, 1)
		binary.BigEndian.PutUint32(header[8:], oid)
		binary.BigEndian.PutUint32(header[16:], 1)
		c.arrays = append(c.arrays, header)
	}
	a := &c.arrays[c.next]
	c.next++
	*a = binary.BigEndian.AppendUint32(*a, uint32(int32(length)))
	return a
}

func (c *Columns) null(oid uint32) *Columns {
	c.element(oid, -1)
	return c
}

func put[T string | []byte](c *Columns, oid uint32, value T) *Columns {
	a := c.element(oid, len(value))
	*a = append(*a, value...)
	return c
}

// Text adds a text.
func (c *Columns) Text(s string) *Columns { return put(c, pgtype.TextOID, s) }

// TextOrNull stores the empty string as NULL.
func (c *Columns) TextOrNull(s string) *Columns {
	if s == "" {
		return c.null(pgtype.TextOID)
	}
	return c.Text(s)
}

// Bytes stores nil as NULL.
func (c *Columns) Bytes(b []byte) *Columns {
	if b == nil {
		return c.null(pgtype.ByteaOID)
	}
	return put(c, pgtype.ByteaOID, b)
}

// JSON adds a jsonb, and stores nil as NULL.
func (c *Columns) JSON(text []byte) *Columns {
	if text == nil {
		return c.null(pgtype.JSONBOID)
	}
	a := c.element(pgtype.JSONBOID, 1+len(text))
	*a = append(append(*a, 1), text...) // the format's version
	return c
}

// UUID stores the zero ID as NULL.
func (c *Columns) UUID(id [16]byte) *Columns {
	if id == [16]byte{} {
		return c.null(pgtype.UUIDOID)
	}
	return put(c, pgtype.UUIDOID, id[:])
}

// Bool adds a boolean.
func (c *Columns) Bool(b bool) *Columns {
	if b {
		return put(c, pgtype.BoolOID, "\x01")
	}
	return put(c, pgtype.BoolOID, "\x00")
}

// Int adds an integer.
func (c *Columns) Int(n int) *Columns {
	a := c.element(pgtype.Int4OID, 4)
	*a = binary.BigEndian.AppendUint32(*a, uint32(int32(n)))
	return c
}

// Bigint adds a bigint.
func (c *Columns) Bigint(n int64) *Columns { return c.eightBytes(pgtype.Int8OID, n) }

// Time stores the zero time as NULL.
func (c *Columns) Time(t time.Time) *Columns {
	const microsFrom1970To2000 = 946_684_800_000_000
	if t.IsZero() {
		return c.null(pgtype.TimestamptzOID)
	}
	return c.eightBytes(pgtype.TimestamptzOID, t.UnixMicro()-microsFrom1970To2000)
}

func (c *Columns) eightBytes(oid uint32, n int64) *Columns {
	a := c.element(oid, 8)
	*a = binary.BigEndian.AppendUint64(*a, uint64(n))
	return c
}

// Args returns the arrays as a statement's arguments, followed by more.
func (c *Columns) Args(more ...any) []any {
	args := make([]any, 0, len(c.arrays)+len(more))
	for _, a := range c.arrays {
		binary.BigEndian.PutUint32(a[12:], uint32(c.rows))
		args = append(args, a)
	}
	return append(args, more...)
}

// acceptArrays teaches a connection to send an array as it is.
func acceptArrays(_ context.Context, conn *pgx.Conn) error {
	types := conn.TypeMap()
	passThrough := func(value any) (pgtype.WrappedEncodePlanNextSetter, any, bool) {
		_, ok := value.(array)
		return arrayPlan{}, pgtype.Array[any]{}, ok // pgx wants some array that it could encode
	}
	types.TryWrapEncodePlanFuncs = append([]pgtype.TryWrapEncodePlanFunc{passThrough}, types.TryWrapEncodePlanFuncs...)
	return nil
}

type arrayPlan struct{}

func (arrayPlan) SetNext(pgtype.EncodePlan) {}

func (arrayPlan) Encode(value any, buf []byte) ([]byte, error) {
	a, _ := value.(array)
	return append(buf, a...), nil
}
