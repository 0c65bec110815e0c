package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxRowBytes = 1 << 20
	headBytes   = 64 << 10 // the format and the header are found in this much
	saveAsUTF8  = `save the file as "CSV UTF-8", or convert it with iconv`
)

// RowError refuses one row. The rows after it can still be read.
type RowError struct {
	Line  int    `json:"line"`
	Key   string `json:"key,omitzero"`
	Cause string `json:"error"`
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// text is a file as UTF-8, and its beginning, which is valid until the first read.
type text struct {
	*bufio.Reader
	head []byte
}

func openText(file io.Reader) (text, error) {
	reader := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxRowBytes)
	head, err := reader.Peek(headBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return text{}, err
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return text{}, errors.New(`this is a workbook (.xlsx, .xls or .ods) or an archive: save the sheet as "CSV UTF-8"`)
	case bytes.ContainsRune(head, '\r') && !bytes.ContainsRune(head, '\n'):
		return text{}, errors.New(`the lines end in a bare carriage return, as in "CSV (Macintosh)": save the file as "CSV UTF-8"`)
	}
	return text{reader, head}, nil
}
