package postgres_test

import (
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/stores/sqlsuite"
)

func TestCockroachDBIsNamed(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	expect.OK(t, err)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { greetAsCockroachDB(conn) })
		}
	})
	sqlsuite.Refused(t, "postgres://root@"+listener.Addr().String()+"/db?sslmode=disable", "the server is CockroachDB")
}

// greetAsCockroachDB lets a client log in and ask whether the server is read-only.
func greetAsCockroachDB(conn net.Conn) {
	defer conn.Close()
	server := pgproto3.NewBackend(conn, conn)
	if _, err := server.ReceiveStartupMessage(); err != nil {
		return
	}
	server.Send(&pgproto3.AuthenticationOk{})
	server.Send(&pgproto3.ParameterStatus{Name: "crdb_version", Value: "CockroachDB CCL v25.2.0"})
	for server.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'}); server.Flush() == nil; server.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'}) {
		request, _ := server.Receive()
		if _, simple := request.(*pgproto3.Query); !simple {
			return
		}
		server.Send(&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{Name: []byte("transaction_read_only")}}})
		server.Send(&pgproto3.DataRow{Values: [][]byte{[]byte("off")}})
		server.Send(&pgproto3.CommandComplete{CommandTag: []byte("SHOW")})
	}
}
