//go:build long

package gatewaytest

// Long reports whether the tests were built with the tag long, which runs them at their full sizes.
const Long = true
