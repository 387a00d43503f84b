package dqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"skein/internal/cluster"
)

// A connection opens with the protocol's version. Then each request gets one reply.
// Both are a header and a body, made of little-endian words; the header holds the
// body's length in words in its low half, and the message's type in the next byte.
const (
	protocolVersion = 1
	wordSize        = 8
	// maxReply has room for a list of a thousand members.
	maxReply = 1 << 16
	// withRoles is the format of the member list that has them.
	withRoles = 1
)

// request pairs a message's type with that of its reply.
type request struct{ sent, reply byte }

var (
	askLeader  = request{0, 1}  // → ID, address
	askAssign  = request{13, 8} // ID, role →
	askRemove  = request{14, 8} // ID →
	askMembers = request{16, 3} // format → count, and for each: ID, address, role
	askHandOff = request{17, 8} // ID →
)

const failureReply = 0 // code, message

// The codes of failures that pass. They are SQLite's, extended.
const (
	codeBusy           = 5
	codeNotLeader      = 10 | 40<<8
	codeLeadershipLost = 10 | 41<<8
)

// The roles. A stand-by has a copy of the data, and a spare has none.
const (
	voter = iota
	standBy
	spare
)

var errGarbled = errors.New("its reply is not dqlite's")

// entry is a member as the list has it.
type entry struct {
	id      uint64
	address string
	role    uint64
}

func send(w io.Writer, words ...uint64) error { return binary.Write(w, binary.LittleEndian, words) }

// exchange sends a request and returns the body of its reply.
func exchange(conn io.ReadWriter, q request, args ...uint64) (*body, error) {
	if err := send(conn, append([]uint64{uint64(len(args)) | uint64(q.sent)<<32}, args...)...); err != nil {
		return nil, err
	}
	var header [wordSize]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	size, kind := uint64(binary.LittleEndian.Uint32(header[:]))*wordSize, header[4]
	if size > maxReply || kind != q.reply && kind != failureReply {
		return nil, errGarbled
	}
	reply := &body{rest: make([]byte, size)}
	if _, err := io.ReadFull(conn, reply.rest); err != nil {
		return nil, err
	}
	if kind != failureReply {
		return reply, nil
	}
	switch code, message := reply.number(), reply.text(); {
	case reply.err != nil:
		return nil, reply.err
	case code == codeBusy, code == codeNotLeader, code == codeLeadershipLost:
		return nil, fmt.Errorf("%w: %s", cluster.ErrNotYet, message)
	default:
		return nil, errors.New(message)
	}
}

// body reads a reply's fields in turn. Reading past its end sets err.
type body struct {
	rest []byte
	err  error
}

func (b *body) take(n int) []byte {
	if n > len(b.rest) {
		b.rest, b.err = nil, errGarbled
		return make([]byte, n)
	}
	field := b.rest[:n]
	b.rest = b.rest[n:]
	return field
}

func (b *body) number() uint64 { return binary.LittleEndian.Uint64(b.take(wordSize)) }

// text ends with a zero byte, and is padded to whole words.
func (b *body) text() string {
	text, _, _ := bytes.Cut(b.rest, []byte{0})
	b.take((len(text)/wordSize + 1) * wordSize)
	return string(text)
}

func (b *body) entries() (list []entry) {
	for n := b.number(); n > 0 && b.err == nil; n-- {
		list = append(list, entry{id: b.number(), address: b.text(), role: b.number()})
	}
	return list
}

// view is what one member believes.
type view struct {
	// leader is its address. Only a voter knows it.
	leader string
	list   []entry
}

func readView(conn io.ReadWriter) (v view, err error) {
	reply, err := exchange(conn, askLeader, 0)
	if err != nil {
		return v, err
	}
	if _, v.leader = reply.number(), reply.text(); reply.err != nil {
		return v, reply.err
	}
	if reply, err = exchange(conn, askMembers, withRoles); err != nil {
		return v, err
	}
	v.list = reply.entries()
	return v, reply.err
}
