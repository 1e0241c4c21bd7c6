package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/net/http2"
)

// A protocol reads all that one client sends, and calls count for each request.
// Heartbeats count; several operations in one transaction count once.
type protocol func(sent *bufio.Reader, count func()) error

// skipSized discards a big-endian length and that many bytes, less included.
func skipSized(sent *bufio.Reader, included int) error {
	var size uint32
	if err := binary.Read(sent, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := sent.Discard(int(size) - included)
	return err
}

func countZooKeeper(sent *bufio.Reader, count func()) error {
	for {
		if err := skipSized(sent, 0); err != nil {
			return err
		}
		count()
	}
}

// countGRPC counts messages, so each request on a watch or lease stream is one.
func countGRPC(sent *bufio.Reader, count func()) error {
	const headerSize = 5 // a flag and a length
	type message struct {
		header []byte
		unread int
	}
	if _, err := sent.Discard(len(http2.ClientPreface)); err != nil {
		return err
	}
	framer, partial := http2.NewFramer(nil, sent), map[uint32]message{}
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		data, ok := frame.(*http2.DataFrame)
		if !ok {
			continue
		}
		m := partial[data.StreamID]
		for rest := data.Data(); len(rest) > 0; {
			if n := min(m.unread, len(rest)); n > 0 {
				m.unread, rest = m.unread-n, rest[n:]
			} else if m.header, rest = append(m.header, rest[0]), rest[1:]; len(m.header) == headerSize {
				m = message{unread: int(binary.BigEndian.Uint32(m.header[1:]))}
				count()
			}
		}
		if partial[data.StreamID] = m; data.StreamEnded() {
			delete(partial, data.StreamID)
		}
	}
}

func countRedis(sent *bufio.Reader, count func()) error {
	for {
		var arguments, size int
		if _, err := fmt.Fscanf(sent, "*%d\n", &arguments); err != nil {
			return err
		}
		for range arguments {
			if _, err := fmt.Fscanf(sent, "$%d\n", &size); err != nil {
				return err
			}
			if _, err := sent.Discard(size + len("\r\n")); err != nil {
				return err
			}
		}
		count()
	}
}

func countHTTP(sent *bufio.Reader, count func()) error {
	for {
		request, err := http.ReadRequest(sent)
		if err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return err
		}
		count()
	}
}

// countPostgres counts the messages that ask for an answer: Query and Sync.
func countPostgres(sent *bufio.Reader, count func()) error {
	for {
		kind, err := sent.ReadByte()
		if err != nil {
			return err
		}
		if kind == 0 { // start-up messages have no kind, and begin with their length
			_ = sent.UnreadByte()
		}
		if err := skipSized(sent, 4); err != nil {
			return err
		}
		if kind == 'Q' || kind == 'S' {
			count()
		}
	}
}

// countMySQL counts commands, each of which starts with a packet that is numbered 0.
func countMySQL(sent *bufio.Reader, count func()) error {
	for {
		var header uint32 // three bytes of length, and the number
		if err := binary.Read(sent, binary.LittleEndian, &header); err != nil {
			return err
		}
		if _, err := sent.Discard(int(header & 0xffffff)); err != nil {
			return err
		}
		if header>>24 == 0 {
			count()
		}
	}
}
