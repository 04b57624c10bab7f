//go:build !long

package storagetest

const long = false
