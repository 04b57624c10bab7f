//go:build long

package storagetest

const long = true
