//go:build !linux

package vfs

import "io"

func (f osFile) Send(w io.Writer, offset, n int64) (int64, error) {
	return copyRange(w, f, offset, n)
}
