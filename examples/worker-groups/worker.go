package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// A worker speaks just enough STOMP for messages that are text. Any STOMP library does the same.
type worker struct {
	conn net.Conn
	in   *bufio.Reader
}

func subscribe(address, queue string) (*worker, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(timeout))
	w := &worker{conn, bufio.NewReader(conn)}
	err = w.ask("CONNECT\naccept-version:1.2", "CONNECTED")
	if err == nil {
		err = w.ask("SUBSCRIBE\nid:1\nack:client-individual\nreceipt:subscribed\ndestination:"+queue, "RECEIPT")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return w, nil
}

// work takes so many orders. One that it did not acknowledge would go to another worker of its group.
func (w *worker) work(out io.Writer, name string, count int) error {
	for range count {
		head, body, err := w.read("MESSAGE")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s took %s\n", name, body)
		_, rest, _ := strings.Cut(head, "\nack:")
		id, _, _ := strings.Cut(rest, "\n")
		if err := w.send("ACK\nid:" + id); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) leave() error {
	defer w.conn.Close()
	return w.ask("DISCONNECT\nreceipt:gone", "RECEIPT")
}

func (w *worker) ask(head, answer string) error {
	err := w.send(head)
	if err == nil {
		_, _, err = w.read(answer)
	}
	return err
}

func (w *worker) send(head string) error {
	_, err := io.WriteString(w.conn, head+"\n\n\x00")
	return err
}

func (w *worker) read(command string) (head, body string, err error) {
	frame, err := w.in.ReadString(0)
	if err == nil && !strings.HasPrefix(frame, command+"\n") {
		err = fmt.Errorf("the gateway sent %q in place of %s", frame, command)
	}
	head, body, _ = strings.Cut(strings.TrimSuffix(frame, "\x00"), "\n\n")
	return head, body, err
}
