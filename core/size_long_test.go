//go:build long

package core

// long has the tests run at their full sizes.
const long = true
