package sql

import (
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

func TestTCPParametersReachTheSocket(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	const all = "keepalives=1&keepalives_idle=31&keepalives_interval=7&keepalives_count=4&tcp_user_timeout=12345"
	for _, tc := range []struct {
		query               string
		level, option, want int
	}{
		{"", unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
		{"keepalives=0", unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0},
		{all, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 31},
		{all, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 7},
		{all, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4},
		{all, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 12345},
	} {
		config, err := pgconn.ParseConfig("postgres://127.0.0.1/t?" + tc.query)
		if err != nil {
			t.Fatal(err)
		}
		if err := applyParameters(config); err != nil {
			t.Fatal(err)
		}
		conn, err := config.DialFunc(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		file, err := conn.(*net.TCPConn).File()
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		got, err := unix.GetsockoptInt(int(file.Fd()), tc.level, tc.option)
		if err != nil || got != tc.want {
			t.Errorf("with %q, option %d is %d (%v), want %d", tc.query, tc.option, got, err, tc.want)
		}
	}
}
