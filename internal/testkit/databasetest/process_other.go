//go:build !linux

package databasetest

import "syscall"

func processAttributes() *syscall.SysProcAttr { return nil }

func handOver(string) error { return nil }
